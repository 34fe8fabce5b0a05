package load

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const readBuffer = 64 << 10

// reader turns a connection's frames into replies.
type reader struct {
	conn    *Conn
	framer  *http2.Framer
	decoder *hpack.Decoder
	greeted chan struct{}
	greet   func()
	unacked uint32

	// The header block being read.
	status, message string
	trailers        bool
}

func newReader(c *Conn) *reader {
	r := &reader{conn: c, greeted: make(chan struct{})}
	r.greet = sync.OnceFunc(func() {
		c.maxStreams = math.MaxInt32
		close(r.greeted)
	})
	r.framer = http2.NewFramer(nil, bufio.NewReaderSize(c.socket, readBuffer))
	r.framer.SetReuseFrames()
	r.decoder = hpack.NewDecoder(defaultTableSize, func(f hpack.HeaderField) {
		switch f.Name {
		case "grpc-status":
			r.status = f.Value
		case "grpc-message":
			r.message = f.Value
		}
	})
	return r
}

func (r *reader) run() {
	var err error
	for err == nil {
		var frame http2.Frame
		if frame, err = r.framer.ReadFrame(); err == nil {
			err = r.handle(frame)
		}
	}
	_ = r.conn.socket.Close() // the read error says more
	close(r.conn.closed)
	r.conn.refuse(fmt.Errorf("%w: %w", ErrClosed, err), 0)
}

func (r *reader) handle(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		r.status, r.message, r.trailers = "", "", f.StreamEnded()
		return r.headers(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.ContinuationFrame:
		return r.headers(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.DataFrame:
		r.data(f)
	case *http2.RSTStreamFrame:
		r.end(f.StreamID, fmt.Errorf("stream reset: %v", f.ErrCode))
	case *http2.GoAwayFrame:
		r.conn.refuse(ErrGoneAway, f.LastStreamID)
	default:
		return r.control(frame)
	}
	return nil
}

func (r *reader) headers(id uint32, fragment []byte, last bool) error {
	if _, err := r.decoder.Write(fragment); err != nil || !last {
		return err
	}
	if r.trailers {
		var err error
		if r.status != "0" {
			err = fmt.Errorf("gRPC status %q: %q", r.status, r.message)
		}
		r.end(id, err)
	}
	return r.decoder.Close()
}

func (r *reader) data(f *http2.DataFrame) {
	c := r.conn
	c.mu.Lock()
	if k := c.streams[f.StreamID]; k != nil {
		k.reply.Body = append(k.reply.Body, f.Data()...)
	}
	if r.unacked += f.Length; r.unacked > receiveWindow/2 {
		must(c.framer.WriteWindowUpdate(0, r.unacked))
		r.unacked = 0
		c.flush()
	}
	c.mu.Unlock()
	if f.StreamEnded() {
		r.end(f.StreamID, errors.New("reply has no trailers"))
	}
}

func (r *reader) end(id uint32, err error) {
	c := r.conn
	c.mu.Lock()
	k := c.streams[id]
	if k == nil {
		c.mu.Unlock()
		return
	}
	delete(c.streams, id)
	k.ended = true
	if len(k.unsent) > 0 {
		must(c.framer.WriteRSTStream(id, http2.ErrCodeCancel))
	}
	c.pumpLocked()
	c.mu.Unlock()

	if err == nil {
		k.reply.Body, err = unframe(k.reply.Body)
	}
	k.finish(err)
}

func unframe(b []byte) ([]byte, error) {
	if len(b) < prefixSize || b[0] != 0 || int(binary.BigEndian.Uint32(b[1:])) != len(b)-prefixSize {
		return nil, errors.New("reply is not one uncompressed message")
	}
	return b[prefixSize:], nil
}

// control handles the frames that concern the connection and its windows.
func (r *reader) control(frame http2.Frame) error {
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.pumpLocked()
	switch f := frame.(type) {
	case *http2.PingFrame:
		if !f.IsAck() {
			must(c.framer.WritePing(true, f.Data))
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.window += int(f.Increment)
		} else if k := c.streams[f.StreamID]; k != nil {
			k.window += int(f.Increment)
		}
	case *http2.SettingsFrame:
		if !f.IsAck() {
			r.greet()
			must(c.framer.WriteSettingsAck())
			return f.ForeachSetting(c.applyLocked)
		}
	}
	return nil
}

func (c *Conn) applyLocked(s http2.Setting) error {
	switch s.ID {
	case http2.SettingMaxConcurrentStreams:
		c.maxStreams = int(min(s.Val, math.MaxInt32))
	case http2.SettingInitialWindowSize:
		for _, k := range c.streams {
			k.window += int(s.Val) - c.streamWindow
		}
		c.streamWindow = int(s.Val)
	case http2.SettingHeaderTableSize:
		c.encoder.SetMaxDynamicTableSize(s.Val)
		c.block.Reset()
	default:
	}
	return s.Valid()
}

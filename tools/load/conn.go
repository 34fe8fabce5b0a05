// Package load generates calls to Envoy's RateLimitService. It speaks gRPC on
// raw HTTP/2 frames, because a grpc-go client costs as much as the server that
// it would measure. It has no TLS, and does not dial again.
package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Values that HTTP/2 and gRPC fix.
const (
	defaultWindow    = 65535
	defaultTableSize = 4096
	maxFrame         = 16384
	maxStreamID      = math.MaxInt32
	prefixSize       = 5
)

const (
	receiveWindow = 1 << 30
	dialTimeout   = 10 * time.Second
	// grace is how long past its timeout a call waits, so that a late verdict is
	// still counted.
	grace = time.Second
)

// Errors that a Reply may carry.
var (
	ErrClosed   = errors.New("connection closed")
	ErrGoneAway = errors.New("server sent GOAWAY")
	ErrTimeout  = errors.New("no reply in time")
)

type route struct {
	method  string
	timeout time.Duration
}

type call struct {
	route
	id     uint32 // zero until the stream opens
	window int
	unsent []byte
	ended  bool
	reply  Reply
	done   func(Reply)
}

// Conn is one HTTP/2 connection. It is safe for concurrent use.
type Conn struct {
	socket    net.Conn
	authority string
	loops     sync.WaitGroup
	wake      chan struct{}
	closed    chan struct{}

	mu           sync.Mutex
	err          error // set once no more streams may open
	out          *bytes.Buffer
	framer       *http2.Framer
	backlog      []*call // waiting for a stream or for flow control, in order
	streams      map[uint32]*call
	nextID       uint32
	maxStreams   int
	window       int
	streamWindow int
	encoder      *hpack.Encoder
	block        bytes.Buffer
	blockFor     route // the route for which block can be sent again as it is
}

// Dial connects to a plaintext gRPC server at host:port.
func Dial(addr string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", addr, dialTimeout)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		socket: socket, authority: addr,
		wake: make(chan struct{}, 1), closed: make(chan struct{}),
		out:     bytes.NewBufferString(http2.ClientPreface),
		streams: map[uint32]*call{}, nextID: 1,
		window: defaultWindow, streamWindow: defaultWindow,
	}
	c.framer = http2.NewFramer(c.out, nil)
	c.encoder = hpack.NewEncoder(&c.block)
	must(c.framer.WriteSettings(
		http2.Setting{ID: http2.SettingEnablePush},
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: receiveWindow},
	))
	must(c.framer.WriteWindowUpdate(0, receiveWindow-defaultWindow))
	c.flush()

	r := newReader(c)
	c.loops.Go(c.write)
	c.loops.Go(c.expire)
	c.loops.Go(r.run)
	select {
	case <-r.greeted:
		return c, nil
	case <-c.closed:
	case <-time.After(dialTimeout):
	}
	return nil, errors.Join(fmt.Errorf("%s sent no HTTP/2 settings", addr), c.Close())
}

// must takes the result of writing a frame to memory, which fails only on a
// bug here.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Send starts a call and returns without waiting. The message is copied. The
// timeout travels as grpc-timeout, and the call gives up a second after it;
// zero means none.
//
// done runs exactly once, normally on the goroutine that reads the connection,
// and before Send returns if the connection has failed. It may call Send, but
// must not block or call Close.
func (c *Conn) Send(method string, message []byte, timeout time.Duration, done func(Reply)) {
	data := make([]byte, prefixSize+len(message))
	binary.BigEndian.PutUint32(data[1:], uint32(len(message)))
	copy(data[prefixSize:], message)
	k := &call{route: route{method, timeout}, unsent: data, done: done, reply: Reply{Sent: time.Now()}}

	c.mu.Lock()
	err := c.err
	if err == nil {
		c.backlog = append(c.backlog, k)
		c.pumpLocked()
	}
	c.mu.Unlock()
	if err != nil {
		k.finish(err)
	}
}

// Close fails the calls in flight with ErrClosed and waits for their callbacks.
func (c *Conn) Close() error {
	err := c.socket.Close()
	c.loops.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (k *call) finish(err error) {
	k.reply.Received = time.Now()
	if err != nil {
		k.reply.Body, k.reply.Err = nil, err
	}
	k.done(k.reply)
}

// pumpLocked frames as much of the backlog as the server has room for.
func (c *Conn) pumpLocked() {
	sent := 0
	for _, k := range c.backlog {
		if !k.ended && !c.frameLocked(k) {
			break
		}
		sent++
	}
	clear(c.backlog[:sent])
	if sent == len(c.backlog) {
		c.backlog = c.backlog[:0]
	} else {
		c.backlog = c.backlog[sent:]
	}
	if c.out.Len() > 0 {
		c.flush()
	}
}

// frameLocked reports whether all of k is framed.
func (c *Conn) frameLocked(k *call) bool {
	if k.id == 0 {
		if len(c.streams) >= c.maxStreams || c.nextID > maxStreamID {
			return false
		}
		k.id, k.window = c.nextID, c.streamWindow
		c.nextID += 2
		c.streams[k.id] = k
		must(c.framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: k.id, BlockFragment: c.headersLocked(k.route), EndHeaders: true,
		}))
	}
	for len(k.unsent) > 0 {
		n := min(len(k.unsent), maxFrame, k.window, c.window)
		if n <= 0 {
			return false
		}
		must(c.framer.WriteData(k.id, n == len(k.unsent), k.unsent[:n]))
		k.unsent, k.window, c.window = k.unsent[n:], k.window-n, c.window-n
	}
	return true
}

func (c *Conn) headersLocked(r route) []byte {
	if r == c.blockFor && c.block.Len() > 0 {
		return c.block.Bytes()
	}
	fields := []hpack.HeaderField{
		{Name: ":method", Value: "POST"},
		{Name: ":scheme", Value: "http"},
		{Name: ":path", Value: r.method},
		{Name: ":authority", Value: c.authority},
		{Name: "te", Value: "trailers"},
		{Name: "content-type", Value: "application/grpc"},
	}
	if r.timeout > 0 {
		const mostDigits = 99_999_999
		millis := min(max(r.timeout.Milliseconds(), 1), mostDigits)
		fields = append(fields, hpack.HeaderField{Name: "grpc-timeout", Value: strconv.FormatInt(millis, 10) + "m"})
	}
	c.block.Reset()
	for _, f := range fields {
		must(c.encoder.WriteField(f))
	}
	// A byte for each field means that all are indexed, so the block leaves the
	// server's table as it is.
	c.blockFor = route{timeout: -1}
	if c.block.Len() == len(fields) {
		c.blockFor = r
	}
	return c.block.Bytes()
}

func (c *Conn) flush() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// write sends in one system call whatever was framed during the last.
func (c *Conn) write() {
	var batch []byte
	for {
		select {
		case <-c.closed:
			return
		case <-c.wake:
		}
		c.mu.Lock()
		batch = append(batch[:0], c.out.Bytes()...)
		c.out.Reset()
		c.mu.Unlock()
		if _, err := c.socket.Write(batch); err != nil {
			return // the reader fails too, after the replies that did arrive
		}
	}
}

func (c *Conn) expire() {
	ticker := time.NewTicker(grace / 4)
	defer ticker.Stop()
	for {
		select {
		case <-c.closed:
			return
		case now := <-ticker.C:
			c.abandon(ErrTimeout, func(k *call) bool {
				return k.timeout > 0 && now.Sub(k.reply.Sent)-grace > k.timeout
			})
		}
	}
}

// refuse fails every later call, and those that the server will not answer.
func (c *Conn) refuse(err error, lastAnswered uint32) {
	c.mu.Lock()
	if c.err == nil {
		c.err = err
	}
	c.mu.Unlock()
	c.abandon(err, func(k *call) bool { return k.id == 0 || k.id > lastAnswered })
}

func (c *Conn) abandon(err error, lost func(*call) bool) {
	var calls []*call
	c.mu.Lock()
	for id, k := range c.streams {
		if lost(k) {
			must(c.framer.WriteRSTStream(id, http2.ErrCodeCancel))
			delete(c.streams, id)
			k.ended = true
			calls = append(calls, k)
		}
	}
	for _, k := range c.backlog {
		if !k.ended && lost(k) {
			k.ended = true
			calls = append(calls, k)
		}
	}
	c.pumpLocked()
	c.mu.Unlock()
	for _, k := range calls {
		k.finish(err)
	}
}

package load

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// HTTP sends ready-made HTTP/1.1 requests, each on a connection that is free. It is safe
// for concurrent use.
type HTTP struct {
	Addr string

	mu   sync.Mutex
	free []httpConn
}

type httpConn struct {
	net.Conn
	in *bufio.Reader
}

// Send is [Conn.Send] for a whole request. Any status but 200 and 429 is a failure.
func (h *HTTP) Send(request []byte, timeout time.Duration, done func(Reply)) {
	reply := Reply{Sent: time.Now()}
	go func() {
		reply.Err = h.call(request, reply.Sent.Add(timeout), &reply)
		reply.Received = time.Now()
		done(reply)
	}()
}

func (h *HTTP) call(request []byte, deadline time.Time, reply *Reply) error {
	c, err := h.take()
	if err != nil {
		return err
	}
	if err := errors.Join(c.SetDeadline(deadline), c.exchange(request, reply)); err != nil {
		return errors.Join(err, c.Close())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.free = append(h.free, c)
	return nil
}

func (h *HTTP) take() (httpConn, error) {
	h.mu.Lock()
	if last := len(h.free) - 1; last >= 0 {
		defer h.mu.Unlock()
		c := h.free[last]
		h.free = h.free[:last]
		return c, nil
	}
	h.mu.Unlock()
	socket, err := net.DialTimeout("tcp", h.Addr, dialTimeout)
	return httpConn{socket, bufio.NewReader(socket)}, err
}

func (c httpConn) exchange(request []byte, reply *Reply) error {
	if _, err := c.Write(request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply.Status, reply.Header = response.StatusCode, response.Header; reply.Status != http.StatusOK && !reply.Over() {
		return fmt.Errorf("status %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// Close closes the connections. No call may be in flight.
func (h *HTTP) Close() (err error) {
	for _, c := range h.free {
		err = errors.Join(err, c.Close())
	}
	return err
}

package rls

import (
	"errors"
	"io"
	"net"

	"google.golang.org/grpc/credentials"
)

// watchedTLS reports failed handshakes, of which grpc-go says nothing. An Envoy
// that cannot connect lets every request through.
type watchedTLS struct {
	credentials.TransportCredentials
	owner *Server
}

// ServerHandshake implements credentials.TransportCredentials.
func (w watchedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ServerHandshake(raw)
	// A TCP probe leaves without a word.
	if s := w.owner; err != nil && !errors.Is(err, io.EOF) {
		s.failedHandshakes.Add(1)
		s.warnOfHandshake.Do(func() {
			s.options.Log.Warn("TLS handshake failed", "from", raw.RemoteAddr().String(), "error", cut(err.Error()))
		})
	}
	return conn, info, err
}

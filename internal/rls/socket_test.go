package rls

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"
)

func TestDirectConnectionsKeepTheContract(t *testing.T) {
	nettest.TestConn(t, func() (accepted, dialled net.Conn, stop func(), err error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, nil, nil, err
		}
		defer listener.Close()
		if dialled, err = net.Dial("tcp", listener.Addr().String()); err != nil {
			return nil, nil, nil, err
		}
		accepted, err = Direct(listener).Accept()
		return accepted, dialled, func() {
			accepted.Close()
			dialled.Close()
		}, err
	})
}

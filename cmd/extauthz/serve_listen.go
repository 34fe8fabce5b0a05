package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// ports holds a node's listeners.
type ports struct{ grpc, http, admin net.Listener }

// listen opens every port or none.
func (c *serveCmd) listen() (_ *ports, err error) {
	p := &ports{}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	adminAddr, err := net.ResolveTCPAddr("tcp", c.Admin)
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	if !adminAddr.IP.IsLoopback() && c.AdminTokenFile == "" {
		return nil, fmt.Errorf("--admin %s can be reached from other hosts: set --admin-token-file, or use a loopback address", c.Admin)
	}
	if p.grpc, err = listenGRPC(c.GRPC); err != nil {
		return nil, fmt.Errorf("--grpc: %w", err)
	}
	if p.http, err = net.Listen("tcp", c.HTTP); err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	if p.admin, err = net.Listen("tcp", adminAddr.String()); err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	return p, nil
}

func (p *ports) close() {
	for _, listener := range []net.Listener{p.grpc, p.http, p.admin} {
		if listener != nil {
			listener.Close()
		}
	}
}

func listenGRPC(address string) (net.Listener, error) {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		return net.Listen("tcp", address)
	}
	if path == "" {
		return nil, errors.New("want a path after unix:, such as unix:/run/extauthz.sock")
	}
	if staleSocket(path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", path)
}

// staleSocket reports whether path is a socket whose process has gone.
func staleSocket(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

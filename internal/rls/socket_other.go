//go:build !linux

package rls

import "net"

// Direct changes nothing outside Linux.
func Direct(listener net.Listener) net.Listener { return listener }

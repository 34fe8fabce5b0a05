package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// Ports come from below the range that kernels give to outgoing connections
// and to listeners on port 0, so neither can take one before its owner binds it.
const (
	firstPort = 20000
	portCount = 12000
)

// Addr reserves a free TCP address on loopback until the rig closes, so a
// process can also come back on it. The reservation is the UDP port of the same
// number, which keeps rigs in other processes away and dies with its holder.
func (r *Rig) Addr() (netip.AddrPort, error) {
	var err error
	start := rand.N(portCount)
	for i := range portCount {
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(firstPort+(start+i)%portCount))
		if err = r.reserve(addr); err == nil {
			return addr, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("no free port from %d to %d: %w", firstPort, firstPort+portCount-1, err)
}

func (r *Rig) reserve(addr netip.AddrPort) error {
	lock, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return err
	}
	if err := probe(addr); err != nil {
		lock.Close()
		return err
	}
	r.onClose(lock.Close)
	return nil
}

// probe fails if something listens on addr. No child may start meanwhile: it would
// hold a copy of the socket until its exec, and the port's owner would find it taken.
func probe(addr netip.AddrPort) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	return errors.Join(
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}),
		syscall.Close(fd))
}

func (r *Rig) fillAddrs(addrs ...*netip.AddrPort) (err error) {
	for _, addr := range addrs {
		if *addr, err = r.Addr(); err != nil {
			return err
		}
	}
	return nil
}

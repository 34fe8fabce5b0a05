package generate

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// Address is HOST:PORT, or unix:PATH.
type Address struct {
	host string
	port uint16
	pipe string
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	if path, ok := strings.CutPrefix(string(text), "unix:"); ok && path != "" {
		*a = Address{pipe: path}
		return nil
	}
	host, digits, splitErr := net.SplitHostPort(string(text))
	port, portErr := strconv.ParseUint(digits, 10, 16)
	*a = Address{host: host, port: uint16(port)}
	if splitErr != nil || portErr != nil || port == 0 || a.IsName() && !hostName.MatchString(host) {
		return fmt.Errorf("%q: want HOST:PORT or unix:PATH", text)
	}
	return nil
}

// IsName reports whether the address needs DNS.
func (a Address) IsName() bool {
	_, err := netip.ParseAddr(a.host)
	return err != nil && !a.IsPipe()
}

// IsPipe reports whether the address is a Unix socket's.
func (a Address) IsPipe() bool { return a.pipe != "" }

// IsService reports whether the address has the full name of a Kubernetes Service.
func (a Address) IsService() bool {
	labels := strings.Split(a.host, ".")
	return len(labels) > 3 && labels[2] == "svc" && labels[len(labels)-1] != ""
}

func (a Address) proto() *corev3.Address {
	if a.IsPipe() {
		return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: a.pipe}}}
	}
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: a.host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(a.port)},
	}}}
}

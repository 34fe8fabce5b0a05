package e2e

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"extauthz/tools/rig"
)

var bothDoors = []string{"ratelimit", "authz"}

// A rawRequest goes to Envoy as it is written, where a client library would tidy it.
type rawRequest struct {
	line    string // "GET /" by default
	host    string
	headers []string
	from    netip.Addr       // a loopback address
	cert    *tls.Certificate // nil for no TLS
}

func withHeaders(lines ...string) rawRequest { return rawRequest{headers: lines} }

func (r rawRequest) String() string {
	return fmt.Sprintf("%q to %q from %v with %q", r.line, r.host, r.from, r.headers)
}

func (r rawRequest) send(ctx context.Context, e *rig.Envoy) (rig.Response, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: r.from.AsSlice()}}
	conn, err := dialer.DialContext(ctx, "tcp", e.Listen.String())
	if err != nil {
		return rig.Response{}, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		return rig.Response{}, err
	}
	if r.cert != nil {
		conn = tls.Client(conn, &tls.Config{
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return r.cert, nil },
			InsecureSkipVerify:   true, // the server is this test's own
		})
	}
	head := append([]string{cmp.Or(r.line, "GET /") + " HTTP/1.1", "Host: " + cmp.Or(r.host, "api.test"), "Content-Length: 0"}, r.headers...)
	if _, err := io.WriteString(conn, strings.Join(head, "\r\n")+"\r\n\r\n"); err != nil {
		return rig.Response{}, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return rig.Response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return rig.Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, err
}

func (r rawRequest) expect(ctx context.Context, e *rig.Envoy, status int) (rig.Response, error) {
	resp, err := r.send(ctx, e)
	if err == nil && resp.Status != status {
		err = fmt.Errorf("%v: got %d, want %d, with %v %q", r, resp.Status, status, resp.Header, resp.Body)
	}
	return resp, err
}

var lastLoopback atomic.Uint32

// freshLoopback returns a client address that no test has used.
func freshLoopback() netip.Addr {
	n := lastLoopback.Add(1)
	return netip.AddrFrom4([4]byte{127, 1, byte(n >> 8), byte(n)})
}

// mirrorBackend answers with the X-Forwarded-For that it got, and sends each request header
// Reply-NAME back as NAME. With X-Hold, the response lasts until its client leaves.
func mirrorBackend(t *testing.T, r *rig.Rig) netip.AddrPort {
	t.Helper()
	addr, err := r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for name, values := range req.Header {
			if name, ok := strings.CutPrefix(name, "Reply-"); ok {
				w.Header()[name] = values
			}
		}
		fmt.Fprint(w, strings.Join(req.Header.Values("X-Forwarded-For"), ","))
		if req.Header.Get("X-Hold") != "" {
			w.(http.Flusher).Flush()
			<-req.Context().Done()
		}
	}))
	must(t, err)
	return addr
}

// startDoors starts a generated Envoy for each door, before one backend.
func startDoors(t *testing.T, r *rig.Rig, c *rig.Cluster, rules string, args ...string) map[string]*rig.Envoy {
	t.Helper()
	backend, envoys := mirrorBackend(t, r), map[string]*rig.Envoy{}
	for _, door := range bothDoors {
		e, err := r.GeneratedEnvoy(t.Context(), c, rules, door, backend, append(args, "--timeout", "20s")...)
		must(t, err)
		envoys[door] = e
	}
	return envoys
}

const tokenIssuer = "https://issuer.test"

var (
	issuerKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	base64URL = base64.RawURLEncoding.EncodeToString
	issuerSet = fmt.Sprintf(`{"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "x": %q}]}`, base64URL(issuerKey[ed25519.SeedSize:]))
)

// signedToken takes claims as the fields of a JSON object.
func signedToken(claims string) string {
	text := base64URL([]byte(`{"alg": "EdDSA"}`)) + "." + base64URL(fmt.Appendf(nil, `{"iss": %q, "aud": "api", %s}`, tokenIssuer, claims))
	return text + "." + base64URL(ed25519.Sign(issuerKey, []byte(text)))
}

func bearer(claims string) string { return "Authorization: Bearer " + signedToken(claims) }

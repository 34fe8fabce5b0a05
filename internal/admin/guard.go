package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
)

const minTokenBytes, maxTokenBytes = 16, 4096

// Token admits callers on other hosts. The zero value admits none.
type Token struct {
	// Digests compare in the same time whatever the lengths, and print harmlessly.
	digest []byte
}

// ReadToken reads a token from a file. An empty path gives the zero Token.
func ReadToken(path string) (Token, error) {
	text, err := ReadTokenText(path)
	if text == "" {
		return Token{}, err
	}
	digest := sha256.Sum256([]byte(text))
	return Token{digest[:]}, nil
}

// ReadTokenText is ReadToken for a caller, who must send the token itself.
// Errors leave the path out, in case it is the token.
func ReadTokenText(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTokenBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the file: %w", errors.Unwrap(err))
	}
	text := trimText(data)
	if len(text) < minTokenBytes || len(data) > maxTokenBytes || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("want one word of %d to %d ASCII characters, as from `openssl rand -hex 32`", minTokenBytes, maxTokenBytes)
	}
	return text, nil
}

// trimText drops what editors and shells put around a text.
func trimText(data []byte) string {
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
}

func (t Token) heldBy(r *http.Request) bool {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(text)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], t.digest) == 1
}

// guard admits holders of the token, and programs on this host. A browser on
// this host also runs other sites' pages, which Host and Origin give away.
func (t Token) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case fromAnotherSite(r):
			http.Error(w, "requests from other sites' pages are refused", http.StatusForbidden)
		case t.heldBy(r):
			next.ServeHTTP(w, r)
		case !overLoopback(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="extauthz"`)
			http.Error(w, `other hosts must send "Authorization: Bearer TOKEN", with the token in --admin-token-file`, http.StatusUnauthorized)
		case !fixedHost(r.Host):
			http.Error(w, "address this port as localhost or by its IP address, or send the admin token", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// overLoopback looks at both ends of the connection, since Istio's sidecar
// passes on other hosts' requests from 127.0.0.6, to the pod's own address.
func overLoopback(r *http.Request) bool {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // An unknown address is not loopback.
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback() && remote.Addr().IsLoopback()
}

// fixedHost reports whether no site could have pointed host at this machine.
func fixedHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}

// fromAnotherSite is stricter than http.CrossOriginProtection, which lets any
// GET through: here a GET can start a profile.
func fromAnotherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		followedLink := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
		return !followedLink
	}
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
}

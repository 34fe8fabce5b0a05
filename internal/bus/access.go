package bus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// serverURLs checks the URLs of an existing NATS and joins them as
// nats.Connect takes them. Errors give a URL's position and never its text: in
// a malformed one, any part may be the password.
func serverURLs(lists []string) (string, error) {
	urls := strings.Split(strings.Join(lists, ","), ",")
	websockets := 0
	for i, raw := range urls {
		raw = strings.TrimSpace(raw)
		urls[i] = raw
		if !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil || !isServerURL(u) {
			return "", fmt.Errorf("--nats: URL %d is malformed: want nats://HOST:PORT (or tls, ws, wss), with any password percent-encoded", i+1)
		}
		if strings.HasPrefix(u.Scheme, "ws") {
			websockets++
		}
	}
	if websockets != 0 && websockets != len(urls) {
		return "", errors.New("--nats: WebSocket URLs cannot be mixed with others")
	}
	return strings.Join(urls, ","), nil
}

func isServerURL(u *url.URL) bool {
	_, portOK := parsePort(u.Port())
	return slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) &&
		u.Hostname() != "" && (portOK || u.Port() == "") &&
		// After an unescaped '/', '?' or '#', half a password parses as the host.
		!strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

// accessOptions returns the credentials and TLS settings for an existing NATS,
// having read each file once to find mistakes at start.
func accessOptions(o Options) ([]nats.Option, error) {
	signIn, err := signInOption(o)
	if err != nil {
		return nil, err
	}
	opts := []nats.Option{signIn}
	if o.TLSFirst {
		opts = append(opts, nats.TLSHandshakeFirst())
	}
	var cert nats.TLSCertHandler
	if o.TLSCert != "" {
		cert = func() (tls.Certificate, error) { return ReadKeyPair("--nats-tls", o.TLSCert, o.TLSKey) }
	}
	var roots nats.RootCAsHandler
	if o.TLSCA != "" {
		roots = func() (*x509.CertPool, error) { return ReadRoots("--nats-tls-ca", o.TLSCA) }
	}
	if cert != nil || roots != nil {
		secure := nats.ClientTLSConfig(cert, roots)
		if err := secure(new(nats.Options)); err != nil {
			return nil, err
		}
		opts = append(opts, secure)
	}
	return opts, nil
}

func signInOption(o Options) (nats.Option, error) {
	switch {
	case o.Creds != "":
		seed := seedFile{"--nats-creds", o.Creds}
		jwt := func() (string, error) { return readJWT(o.Creds) }
		if _, err := jwt(); err != nil {
			return nil, err
		}
		_, err := seed.read()
		return nats.UserJWT(jwt, seed.sign), err
	case o.NKey != "":
		key, err := seedFile{"--nats-nkey", o.NKey}.read()
		if err != nil {
			return nil, err
		}
		public, err := key.PublicKey()
		return nats.Nkey(public, key.Sign), err
	case o.Token != "":
		return nats.Token(o.Token), nil
	default:
		return nats.UserInfo(o.User, o.Password), nil
	}
}

// seedFile is a file with a user's NKey seed in it, and the flag that names it.
type seedFile struct{ flag, path string }

func (f seedFile) read() (nkeys.KeyPair, error) {
	text, err := readText(f.flag, f.path)
	if err != nil {
		return nil, err
	}
	key, err := nkeys.ParseDecoratedUserNKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: the file holds no user's NKey seed (SU...): %w", f.flag, err)
	}
	return key, nil
}

func (f seedFile) sign(nonce []byte) ([]byte, error) {
	key, err := f.read()
	if err != nil {
		return nil, err
	}
	defer key.Wipe()
	return key.Sign(nonce)
}

func readJWT(path string) (string, error) {
	text, err := readText("--nats-creds", path)
	if err != nil {
		return "", err
	}
	// Given a bare seed, the parser returns it as the JWT, to be sent to the server.
	jwt, err := nkeys.ParseDecoratedJWT(text)
	if err != nil || strings.Count(jwt, ".") != 2 || strings.ContainsAny(jwt, " \n") {
		return "", errors.New("--nats-creds: the file holds no user JWT; for a seed alone, use --nats-nkey")
	}
	return jwt, nil
}

// ReadKeyPair reads the PEM files of the flags PREFIX-cert and PREFIX-key.
func ReadKeyPair(prefix, certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := readText(prefix+"-cert", certPath)
	key, keyErr := readText(prefix+"-key", keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%s-cert and %[1]s-key: %w", prefix, err)
	}
	return pair, nil
}

// ReadRoots reads the PEM certificates in the file that a flag names.
func ReadRoots(flagName, path string) (*x509.CertPool, error) {
	text, err := readText(flagName, path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: the file holds no PEM certificate", flagName)
	}
	return roots, nil
}

package bus

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

// must is for steps of a test's set-up that fail only if the test is wrong.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func expectNoSecret(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in: %s", secret, text)
		}
	}
}

// expectAccess checks that right lets nodes in, that wrong does not, and that
// neither logs a secret.
func expectAccess(t *testing.T, so *server.Options, right, wrong Options, secrets ...string) {
	t.Helper()
	s := startNATS(t, so)
	start := func(o Options) *node {
		o.URLs = []string{strings.Join(o.URLs, "") + s.Addr().String()}
		return startNode(t, o)
	}
	a, b, refused := start(right), start(right), start(wrong)
	linked(t, a, b)
	refused.awaitLog(t, "cannot connect to NATS")
	if refused.Reachable() {
		t.Error("a refused node is reachable")
	}
	s.Shutdown()
	a.awaitLog(t, "cannot connect to NATS")
	expectNoSecret(t, a.logged()+refused.logged(), secrets...)
}

func TestPasswordAndToken(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-secret", "wrong-secret"
	inURL := func(userinfo string) Options { return Options{URLs: []string{"nats://" + userinfo + "@"}} }
	for name, c := range map[string]struct {
		server       *server.Options
		right, wrong Options
	}{
		"password":        {&server.Options{Username: "u", Password: right}, Options{User: "u", Password: right}, Options{User: "u", Password: wrong}},
		"password in URL": {&server.Options{Username: "u", Password: right}, inURL("u:" + right), inURL("u:" + wrong)},
		"token":           {&server.Options{Authorization: right}, Options{Token: right}, Options{Token: wrong}},
		"token in URL":    {&server.Options{Authorization: right}, inURL(right), inURL(wrong)},
	} {
		t.Run(name, func(t *testing.T) { expectAccess(t, c.server, c.right, c.wrong, right, wrong) })
	}
}

func TestNKey(t *testing.T) {
	t.Parallel()
	user := must(nkeys.CreateUser())
	right, wrong := string(must(user.Seed())), string(must(must(nkeys.CreateUser()).Seed()))
	expectAccess(t, &server.Options{Nkeys: []*server.NkeyUser{{Nkey: must(user.PublicKey())}}},
		Options{NKey: writeFile(t, fromWindows(right))}, Options{NKey: writeFile(t, wrong)}, right, wrong)
}

// newOperator returns a server's options and the credentials of its one user.
func newOperator(t *testing.T) (o *server.Options, creds, seed string) {
	t.Helper()
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	accounts, id := &server.MemAccResolver{}, must(account.PublicKey())
	check(t, accounts.Store(id, must(jwt.NewAccountClaims(id).Encode(operator))))
	token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	return &server.Options{TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: accounts},
		string(must(jwt.FormatUserConfig(token, must(user.Seed())))), string(must(user.Seed()))
}

func TestCreds(t *testing.T) {
	t.Parallel()
	o, right, rightSeed := newOperator(t)
	_, wrong, wrongSeed := newOperator(t)
	expectAccess(t, o, Options{Creds: writeFile(t, fromWindows(right))}, Options{Creds: writeFile(t, wrong)}, rightSeed, wrongSeed)
}

func TestRotatedCredsTakeEffect(t *testing.T) {
	t.Parallel()
	o, right, _ := newOperator(t)
	_, wrong, _ := newOperator(t)
	path := writeFile(t, wrong)
	n := startNode(t, Options{URLs: urlOf(startNATS(t, o)), Creds: path})
	n.awaitLog(t, "Authorization Violation")
	check(t, os.WriteFile(path, []byte(right), 0o600))
	eventually(t, "the node connects", n.Reachable)
}

// selfSigned returns a certificate for 127.0.0.1 and its key, as PEM.
func selfSigned() (cert, key string) {
	_, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", must(certify(template, template, private)).Raw),
		encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned()
	otherCert, _ := selfSigned()
	mutual := Options{TLSCA: writeFile(t, fromWindows(cert)), TLSCert: writeFile(t, fromWindows(cert)), TLSKey: writeFile(t, fromWindows(key))}
	trusting := Options{TLSCA: mutual.TLSCA}
	for name, c := range map[string]struct {
		clientAuth   tls.ClientAuthType
		right, wrong Options
	}{
		"server verified": {tls.NoClientCert, trusting, Options{TLSCA: writeFile(t, otherCert)}},
		"mutual":          {tls.RequireAndVerifyClientCert, mutual, trusting},
		"handshake first": {tls.NoClientCert, Options{TLSCA: mutual.TLSCA, TLSFirst: true}, trusting},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectAccess(t, &server.Options{
				TLSHandshakeFirst: c.right.TLSFirst,
				TLSTimeout:        patience.Seconds(),
				TLSConfig: &tls.Config{
					Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(cert), []byte(key)))},
					ClientCAs:    must(ReadRoots("--nats-tls-ca", mutual.TLSCA)),
					ClientAuth:   c.clientAuth,
				},
			}, c.right, c.wrong, strings.Split(key, "\n")[1])
		})
	}
}

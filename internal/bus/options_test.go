package bus

import (
	"strings"
	"testing"

	"github.com/nats-io/nkeys"
)

func TestNewRefuses(t *testing.T) {
	const hidden = "hunter2"
	urls, listen := []string{"127.0.0.1:4222"}, "127.0.0.1:0"
	good, junk := writeFile(t, secret), writeFile(t, hidden)
	seed := string(must(must(nkeys.CreateUser()).Seed()))
	url := func(text string) Options { return Options{URLs: []string{urls[0], text}} }
	join := func(text string) Options { return Options{PeerListen: listen, SecretFile: good, Join: []string{text}} }
	for _, c := range []struct {
		o    Options
		want string
	}{
		{Options{URLs: urls, PeerListen: listen}, "--nats is for an existing NATS and --peer-listen for"},
		{Options{Join: urls}, "--join needs --peer-listen"},
		{Options{SecretFile: good}, "--secret-file needs --peer-listen"},
		{Options{Token: hidden}, "--nats-token needs --nats"},
		{Options{PeerListen: listen}, "--peer-listen needs --secret-file"},
		{Options{PeerListen: listen, SecretFile: hidden}, "--secret-file: cannot read the file: no such file"},
		{Options{PeerListen: listen, SecretFile: t.TempDir()}, "--secret-file: cannot read the file: is a directory"},
		{Options{PeerListen: listen, SecretFile: writeFile(t, fromWindows(hidden+"12345678  "))}, "shorter than 16 bytes"},
		{Options{PeerListen: listen, SecretFile: writeFile(t, strings.Repeat("x", maxFileBytes+1))}, "larger than 1 MiB"},
		{Options{PeerListen: "6222", SecretFile: good}, `--peer-listen "6222": want HOST:PORT`},
		{join("peers"), `--join "peers": want HOST:PORT`},
		{join("peers:0"), `--join "peers:0"`},
		{join("peers:1,:2"), `--join ":2"`},
		{join("nats://peers:6222"), `--join "nats://peers:6222"`},
		{join("u:" + hidden + "@peers:6222"), "--join: want HOST:PORT, without credentials"},
		{Options{URLs: urls, Cluster: "a.b"}, `--cluster-name "a.b"`},
		{Options{URLs: urls, Cluster: "*"}, `--cluster-name "*"`},
		{Options{URLs: urls, Cluster: "a\n"}, `--cluster-name "a\n"`},
		{url(""), "--nats: URL 2 is malformed"},
		{url("http://u:" + hidden + "@host"), "URL 2"},
		{url("nats://u:" + hidden + "%@host"), "URL 2"},
		{url("nats://u:" + hidden + "@host:99999"), "URL 2"},
		{url("nats://" + hidden + "/x@host"), "URL 2"},
		{url("wss://host"), "WebSocket"},
		{Options{URLs: urls, Password: hidden}, "--nats-password needs --nats-user"},
		{Options{URLs: urls, User: "u", Token: hidden}, "--nats-user and --nats-token"},
		{Options{URLs: urls, NKey: seed}, "--nats-nkey: cannot read"},
		{Options{URLs: urls, NKey: junk}, "--nats-nkey: the file holds no user's NKey seed"},
		{Options{URLs: urls, Creds: writeFile(t, seed)}, "--nats-creds: the file holds no user JWT"},
		{Options{URLs: urls, Creds: writeFile(t, "a.b.c")}, "--nats-creds: the file holds no user's NKey seed"},
		{Options{URLs: urls, TLSCert: junk}, "go together"},
		{Options{URLs: urls, TLSCert: junk, TLSKey: hidden}, "--nats-tls-key: cannot read"},
		{Options{URLs: urls, TLSCert: junk, TLSKey: junk}, "--nats-tls-cert and --nats-tls-key: "},
		{Options{URLs: urls, TLSCA: junk}, "--nats-tls-ca: the file holds no PEM certificate"},
	} {
		if !c.o.Enabled() {
			t.Errorf("the options for %q are not Enabled, so nobody would call New", c.want)
		}
		_, err := New(c.o)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got error %v, want %q", err, c.want)
			continue
		}
		expectNoSecret(t, err.Error(), hidden, seed)
	}
}

func TestLoneNodeNeedsNoBus(t *testing.T) {
	o := Options{Cluster: "default"}
	if _, err := New(o); o.Enabled() || err == nil {
		t.Errorf("enabled %v, error %v", o.Enabled(), err)
	}
}

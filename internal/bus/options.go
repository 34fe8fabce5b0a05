package bus

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
)

// Options says how a node reaches its peers: by URLs or by PeerListen, not both.
type Options struct {
	// URLs are the servers of an existing NATS.
	URLs []string
	// User with Password, Token, Creds and NKey are four ways to sign in to it.
	// Creds and NKey name files; Creds is read anew for each connection.
	User, Password, Token, Creds, NKey string
	// TLSCert, TLSKey and TLSCA name PEM files, read anew for each connection.
	TLSCert, TLSKey, TLSCA string
	// TLSFirst starts TLS before the server's greeting.
	TLSFirst bool

	// PeerListen is where the embedded server accepts other nodes.
	PeerListen string
	// Join lists HOST:PORT of other nodes. It may include this one.
	Join []string
	// SecretFile holds the secret that authenticates and encrypts the mesh.
	SecretFile string

	// Cluster keeps installations apart. Empty means "default".
	Cluster string
	// Log may be nil.
	Log *slog.Logger
}

// Enabled reports whether o asks for a cluster at all. Half a configuration
// counts, so that New refuses it and the node does not quietly run alone.
func (o Options) Enabled() bool {
	return o.externalFlag() != "" || o.embeddedFlag() != ""
}

func (o Options) withDefaults() Options {
	o.Cluster = cmp.Or(o.Cluster, "default")
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return o
}

// flag is a command-line flag and whether it was given.
type flag struct {
	name  string
	given bool
}

// given returns the names of the flags that were given.
func given(flags ...flag) []string {
	var names []string
	for _, f := range flags {
		if f.given {
			names = append(names, f.name)
		}
	}
	return names
}

func (o Options) signInFlags() []string {
	return given(
		flag{"--nats-user", o.User != ""},
		flag{"--nats-token", o.Token != ""},
		flag{"--nats-creds", o.Creds != ""},
		flag{"--nats-nkey", o.NKey != ""},
	)
}

// externalFlag names the first flag given for an existing NATS, if any.
func (o Options) externalFlag() string {
	return cmp.Or(append(given(
		flag{"--nats", len(o.URLs) > 0},
		flag{"--nats-password", o.Password != ""},
		flag{"--nats-tls-cert", o.TLSCert != ""},
		flag{"--nats-tls-key", o.TLSKey != ""},
		flag{"--nats-tls-ca", o.TLSCA != ""},
		flag{"--nats-tls-first", o.TLSFirst},
	), o.signInFlags()...)...)
}

// embeddedFlag names the first flag given for the embedded server, if any.
func (o Options) embeddedFlag() string {
	return cmp.Or(given(
		flag{"--peer-listen", o.PeerListen != ""},
		flag{"--join", len(o.Join) > 0},
		flag{"--secret-file", o.SecretFile != ""},
	)...)
}

// A cluster's name is one token of a NATS subject.
var clusterName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// check refuses flags that do not go together.
func (o Options) check() error {
	external, embedded, signIn := o.externalFlag(), o.embeddedFlag(), o.signInFlags()
	switch {
	case external != "" && embedded != "":
		return fmt.Errorf("%s is for an existing NATS and %s for embedded servers: use one or the other", external, embedded)
	case external == "" && embedded == "":
		return errors.New("a cluster needs --nats or --peer-listen")
	case external != "" && len(o.URLs) == 0:
		return fmt.Errorf("%s needs --nats", external)
	case embedded != "" && o.PeerListen == "":
		return fmt.Errorf("%s needs --peer-listen, the address where other nodes reach this one", embedded)
	case embedded != "" && o.SecretFile == "":
		return errors.New("--peer-listen needs --secret-file, the same on every node; " + secretAdvice)
	case len(signIn) > 1:
		return fmt.Errorf("%s and %s are two ways to sign in: use one", signIn[0], signIn[1])
	case o.Password != "" && o.User == "":
		return errors.New("--nats-password needs --nats-user")
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return errors.New("--nats-tls-cert and --nats-tls-key go together")
	case !clusterName.MatchString(o.Cluster):
		return fmt.Errorf("--cluster-name %q: want up to 63 letters, digits, '-' or '_'", o.Cluster)
	}
	return nil
}

const maxFileBytes = 1 << 20

// readText returns the file that a flag names, without what editors add: a
// byte order mark, carriage returns and trailing space. Errors leave the path
// out, since people do give a secret where its file's name belongs.
func readText(flagName, path string) ([]byte, error) {
	text, err := readAtMost(path, maxFileBytes+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the file: %w", flagName, err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is larger than 1 MiB", flagName)
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.TrimRight(text, " \t\r\n"), nil
}

func readAtMost(path string, n int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, n))
}

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"extauthz/internal/admin"
	"extauthz/internal/bus"
)

// rereadEvery is how soon rotation takes effect. Reading the files, unlike watching
// them, is the same however they are replaced.
const rereadEvery = time.Second

type tlsFlags struct {
	Cert     string `name:"tls-cert" placeholder:"FILE" help:"Certificate for TLS on the gRPC port. Reloaded on rotation."`
	Key      string `name:"tls-key" placeholder:"FILE" help:"Key of that certificate."`
	ClientCA string `name:"tls-client-ca" placeholder:"FILE" help:"Require client certificates from this authority, and turn /json off."`
}

func (f tlsFlags) check() error {
	switch {
	case (f.Cert == "") != (f.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.ClientCA != "" && f.Cert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	return nil
}

// guardJSON keeps /json from being a way around client certificates.
func (f tlsFlags) guardJSON(json http.Handler) http.Handler {
	if f.ClientCA == "" {
		return json
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "/json is off, because --tls-client-ca requires client certificates", http.StatusNotFound)
	})
}

// certificates holds the last of the gRPC port's TLS files that worked.
type certificates struct {
	files   tlsFlags
	log     *slog.Logger
	pair    atomic.Pointer[tls.Certificate]
	clients atomic.Pointer[x509.CertPool] // nil to ask for no certificate
	failing atomic.Bool

	trouble, reported string // the last reading's error, and the last in the log
}

func loadCertificates(files tlsFlags, log *slog.Logger) (*certificates, error) {
	c := &certificates{files: files, log: log}
	return c, c.read(time.Now())
}

// config gives each new connection what is then in force.
func (c *certificates) config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{
			MinVersion:   tls.VersionTLS12, // Envoy's highest, unless it is told otherwise
			Certificates: []tls.Certificate{*c.pair.Load()},
			ClientCAs:    c.clients.Load(),
			// A resumed session would skip what rotation changed.
			SessionTicketsDisabled: true,
		}
		if config.ClientCAs != nil {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return config, nil
	}}
}

func (c *certificates) snapshot() admin.TLS {
	return admin.TLS{Expiry: c.pair.Load().Leaf.NotAfter, Failing: c.failing.Load()}
}

// follow keeps up with the files until ctx ends.
func (c *certificates) follow(ctx context.Context) {
	for ticks := time.Tick(rereadEvery); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			c.reload(now)
		}
	}
}

// reload reports only trouble that it meets twice running, since a key and its
// certificate are often replaced one after the other.
func (c *certificates) reload(now time.Time) {
	before := c.trouble
	c.trouble = ""
	if err := c.read(now); err != nil {
		c.trouble = err.Error()
	}
	if c.trouble == c.reported || c.trouble != "" && before == "" {
		return
	}
	if c.reported = c.trouble; c.trouble == "" {
		c.log.Info("TLS files are usable again")
	} else {
		c.log.Error("TLS reload failed; what is in force stays", "error", c.trouble)
	}
	c.failing.Store(c.trouble != "")
}

// read takes the pair and the authority apart, so that neither holds up the other.
func (c *certificates) read(now time.Time) error {
	return errors.Join(c.readPair(now), c.readClients())
}

func (c *certificates) readPair(now time.Time) error {
	pair, err := bus.ReadKeyPair("--tls", c.files.Cert, c.files.Key)
	if err != nil {
		return err
	}
	old, untimely := c.pair.Load(), checkDates(pair.Leaf, now)
	switch {
	case old != nil && slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal):
		return nil
	case old != nil && untimely != nil && checkDates(old.Leaf, now) == nil:
		return untimely
	case untimely != nil:
		c.log.Warn("clients will refuse the TLS certificate", "error", untimely.Error())
	}
	c.pair.Store(&pair)
	c.log.Info("TLS certificate loaded", "serial", pair.Leaf.SerialNumber.Text(16), "expires", pair.Leaf.NotAfter)
	return nil
}

func checkDates(leaf *x509.Certificate, now time.Time) error {
	if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return fmt.Errorf("--tls-cert: the certificate is valid only from %s to %s",
			leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}

func (c *certificates) readClients() error {
	if c.files.ClientCA == "" {
		return nil
	}
	pool, err := bus.ReadRoots("--tls-client-ca", c.files.ClientCA)
	if err == nil && !pool.Equal(c.clients.Swap(pool)) {
		c.log.Info("TLS client authority loaded")
	}
	return err
}

package bus

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"time"
)

const (
	minSecretBytes = 16
	secretAdvice   = "make one with `openssl rand -base64 32`"

	// Nodes of every version must agree on these.
	keyPurpose    = "extauthz peer key v1"
	authorityName = "extauthz cluster"
	peerName      = "peer.extauthz.invalid"
)

// peerTLS returns the configuration for both ends of a route. Every node
// derives the same key from the secret, and with it certifies itself under one
// fixed name for all time. So ordinary verification proves that a peer has the
// secret, whatever its address or the date.
//
// Anyone who reaches the port sees the public key and can test guesses against
// it, so the secret must be random.
func peerTLS(secretFile string) (*tls.Config, error) {
	secret, err := readText("--secret-file", secretFile)
	if err != nil {
		return nil, err
	}
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("--secret-file: the secret is shorter than %d bytes; %s", minSecretBytes, secretAdvice)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, keyPurpose, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("--secret-file: deriving the key: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)

	authority := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: authorityName},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	root, err := certify(authority, authority, key)
	if err != nil {
		return nil, err
	}
	leaf, err := certify(&x509.Certificate{
		SerialNumber: big.NewInt(2),
		Subject:      pkix.Name{CommonName: peerName},
		DNSNames:     []string{peerName},
	}, root, key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(root)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}},
		ServerName:             peerName,
		RootCAs:                roots,
		ClientCAs:              roots,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true,
	}, nil
}

// certify issues template for key, signed by key and valid at any date.
func certify(template, issuer *x509.Certificate, key ed25519.PrivateKey) (*x509.Certificate, error) {
	template.NotBefore = time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC)
	template.NotAfter = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("--secret-file: making a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

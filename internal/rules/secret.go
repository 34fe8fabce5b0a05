package rules

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// secrets says which of a domain's keys hold credentials. Its documents add
// up: none can expose what another keeps secret.
type secrets struct {
	listed map[string]bool
	byName bool // some document has no secret_keys, so names and sources decide too
}

var credentialWords = []string{
	"apikey", "api_key", "api-key", "accesskey", "access_key", "access-key", "token", "authorization", "bearer", "jwt",
	"secret", "password", "credential", "cookie", "session",
}

// Secret reports whether values of key are credentials, which logs and
// metrics may show only as digests. The key need not appear in any rule.
func (d *Domain) Secret(key string) bool {
	return d.secrets.listed[key] || d.secrets.byName && (d.Source(key).carriesCredentials() || namedLikeCredential(key))
}

func (s *Source) carriesCredentials() bool {
	return s != nil && (s.Part == FromHeader || s.Part == FromQuery)
}

func namedLikeCredential(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(key, word) })
}

func readSecretKeys(p *parser, d *documentDraft, kv pair) {
	d.listsSecrets = true
	if d.domain.secrets.listed == nil {
		d.domain.secrets.listed = map[string]bool{}
	}
	for _, item := range p.items(kv, "a list of keys, such as [api_key]") {
		if p.expect(item, yaml.ScalarNode, "the entry of secret_keys", "the name of a key") {
			d.domain.secrets.listed[item.Value] = true
		}
	}
}

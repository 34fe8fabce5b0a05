package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const usesLoad = "domain: d\ndescriptors: [{key: k, rate_limit: {unit: second, requests_per_unit: 1, adaptive: {load: db}}}]"

func TestALoadMayBeDeclaredInAnyFile(t *testing.T) {
	const declares = `load: {db: {prometheus: [{url: "https://p", query: q, target: 2,
  bearer_token_file: token, ca_file: ca, cert_file: cert, key_file: key}]}}`
	want := &Load{Name: "db", Gauges: []Gauge{{Name: "prometheus", Target: 2, Query: &Query{
		URL: "https://p", Text: "q", Interval: 5 * time.Second, TokenFile: "token", CAFile: "ca", CertFile: "cert", KeyFile: "key",
	}}}}
	for _, set := range []*Set{mustParse(t, usesLoad, declares), mustParse(t, declares, usesLoad)} {
		if diff := cmp.Diff([]*Load{want}, set.Loads()); diff != "" {
			t.Fatalf("-want +got:\n%s", diff)
		}
		if got := *set.Rules()[0].Limits[0].Adaptive; got != (Adaptive{Load: set.Loads()[0], Priority: Normal}) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestProblemsOfLoadsAcrossFiles(t *testing.T) {
	const db, dc = "load: {db: {requests_per_second: 1}}", "load: {dc: {requests_per_second: 0}}"
	var loads, gauges string
	for i := range maxLoads + 1 {
		loads += fmt.Sprintf("\n  l%d: {requests_per_second: 1}", i)
		gauges += fmt.Sprintf("\n  g%d: 1,", i)
	}
	for _, test := range []struct{ files, want []string }{
		{[]string{db, usesLoad, "\n" + db}, []string{`c.yaml:2:8: duplicate load "db", first at a.yaml:1:`}},
		{[]string{usesLoad, dc}, []string{`a.yaml:2:90: unknown load "db": did you mean "dc"?`, "b.yaml:1:34: "}},
		// The broken file may be the one that declares it.
		{[]string{usesLoad, "load: {db: ["}, []string{"b.yaml:"}},
		{[]string{"load:" + loads}, []string{"a.yaml:258:3: loads pass the limit of 256"}},
		{[]string{"load: {db: {push: {" + gauges + "\n  }}}"}, []string{`a.yaml:66:3: load "db" passes the limit of 64`}},
	} {
		_, problems := parseTexts(test.files...)
		if len(problems) != len(test.want) {
			t.Fatalf("got %v, want %q", problems, test.want)
		}
		for i, problem := range problems {
			if !strings.HasPrefix(problem.String(), test.want[i]) {
				t.Errorf("got %q, want %q", problem, test.want[i])
			}
		}
	}
}

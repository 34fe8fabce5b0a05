// The quick cases of `make chaos`. They depend on real time, so `make test` runs
// this package alone.
package chaos_test

import (
	"testing"

	"extauthz/tools/chaos"
	"extauthz/tools/rig"
)

// tries bounds how often a stall of the machine earns a case another try.
const tries = 12

func TestQuickCases(t *testing.T) {
	if err := rig.Build("build", "nats-server"); err != nil {
		t.Fatal(err)
	}
	for _, c := range chaos.Cases() {
		if !c.Quick {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			result := c.Play(t.Context(), tries, func(r chaos.Result) { t.Logf("trying again after a stall: %v", r) })
			if t.Log(result); len(result.Misses) > 0 {
				t.Errorf("try %d missed a mark\n%s", result.Tries, result.Logs)
			}
		})
	}
}

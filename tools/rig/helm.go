package rig

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// Helm returns what helm prints. It does not see the user's clusters.
func Helm(ctx context.Context, args ...string) (string, error) {
	binary, err := program("HELM", "helm")
	if err != nil {
		return "", err
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "KUBECONFIG=/dev/null", "KUBECACHEDIR=/dev/null"), &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("helm %q: %w\n%s%s", args, err, out, complaints.String())
	}
	return string(out), nil
}

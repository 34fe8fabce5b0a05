package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
)

// Build makes targets of the Makefile, so that a test runs today's source.
func Build(targets ...string) error {
	root, err := RepoPath(".")
	if err != nil {
		return err
	}
	// The test cache watches only what a test opens, not what its children do.
	for _, dir := range []string{"cmd", "internal", "tools"} {
		if err := fs.WalkDir(os.DirFS(root), dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	if out, err := exec.Command("make", append([]string{"-C", root}, targets...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("make: %w\n%s", err, out)
	}
	return nil
}

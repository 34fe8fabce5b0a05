package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// RepoPath returns the absolute form of a path in the repository, which must
// hold the working directory.
func RepoPath(path string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path), nil
		}
	}
	return "", errors.New("no go.mod here or above: run this inside the repository")
}

// installed finds a program that the Makefile installs.
func installed(name string) (string, error) {
	path, err := RepoPath(filepath.Join(".tools", name))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is not installed: run `make test`, which installs it", name)
	}
	return path, nil
}

func envoyPath() (string, error) { return program("ENVOY", "envoy") }

// program looks where the Makefile does, in the same order.
func program(variable, name string) (string, error) {
	if chosen := os.Getenv(variable); chosen != "" {
		return exec.LookPath(chosen)
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return installed(name)
}

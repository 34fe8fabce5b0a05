//go:build !linux

package rig

import (
	"errors"
	"os/exec"
	"time"
)

func startChild(cmd *exec.Cmd, cpus []int) error {
	if len(cpus) > 0 {
		return errors.New("pinning to cores needs Linux")
	}
	return cmd.Start()
}

// CPUTime needs Linux.
func CPUTime(int) (time.Duration, error) {
	return 0, errors.New("the CPU time of a running process needs Linux")
}

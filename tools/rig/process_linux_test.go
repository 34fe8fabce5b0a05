package rig_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"extauthz/tools/rig"
)

func TestChildDiesWithItsParent(t *testing.T) {
	r := rig.ForTest(t)
	if os.Getenv("RIG_PARENT") != "" {
		child := start(t, r, rig.Command{Path: "sleep", Args: []string{"120"}})
		fmt.Println(child.PID())
		t.Fatal("still alive:", child.Wait(t.Context()))
	}

	parent := start(t, r, rig.Command{
		Path: os.Args[0], Args: []string{"-test.run=" + t.Name()}, Env: []string{"RIG_PARENT=1", "TMPDIR=" + t.TempDir()},
	})
	var pid int
	err := parent.Await(t.Context(), func(context.Context) (err error) {
		pid, err = strconv.Atoi(strings.TrimSpace(parent.Logs()))
		return err
	})
	if err := errors.Join(err, parent.Kill()); err != nil {
		t.Fatal(err)
	}
	err = rig.Poll(t.Context(), func(context.Context) error {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if errors.Is(err, fs.ErrNotExist) || strings.Contains(string(stat), ") Z ") {
			return nil
		}
		return fmt.Errorf("the child lives: %s", stat)
	})
	if err != nil {
		t.Error(err)
	}
}

func TestPinningAndCPUTime(t *testing.T) {
	var allowed, got unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	p := start(t, rig.ForTest(t), rig.Command{Path: "sh", Args: []string{"-c", "while :; do :; done"}, CPUs: []int{cpu}})
	if err := unix.SchedGetaffinity(p.PID(), &got); err != nil || got.Count() != 1 || !got.IsSet(cpu) {
		t.Errorf("runs on %d cores, want only core %d: %v", got.Count(), cpu, err)
	}

	const busy = 30 * time.Millisecond
	err := p.Await(t.Context(), func(context.Context) error {
		used, err := p.CPUTime()
		if err == nil && used < busy {
			err = fmt.Errorf("used only %s", used)
		}
		return err
	})
	if err := errors.Join(err, p.Kill()); err != nil {
		t.Fatal(err)
	}
	if used, err := p.CPUTime(); used < busy/2 || err != nil {
		t.Errorf("after its end: %s, %v", used, err)
	}
}

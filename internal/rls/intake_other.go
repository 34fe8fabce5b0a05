//go:build !linux

package rls

func yieldCore() {}

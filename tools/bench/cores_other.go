//go:build !linux

package main

import "errors"

func allowedCores() ([]int, error) {
	return nil, errors.New("pinning processes and reading their CPU time need Linux")
}

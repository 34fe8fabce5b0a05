//go:build !linux

package state

import "os"

func uncache(*os.File) {}

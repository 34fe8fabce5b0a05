package rls

import "bytes"

// maxRoutes bounds what one stream remembers.
const maxRoutes = 4096

// routeClusters remembers where each route of a stream leads. Envoy logs no
// cluster for a call that overflowed a breaker or never left the queue, and
// those are the calls of an overload. A route that has led to several clusters,
// as those without a name may, has none.
type routeClusters map[string][]byte

// resolve returns a call's cluster, given the one that was logged.
func (r routeClusters) resolve(route, logged []byte) []byte {
	known, seen := r[string(route)]
	switch {
	case len(logged) == 0:
		return known
	case !seen && len(r) < maxRoutes:
		r[string(route)] = bytes.Clone(logged)
	case known != nil && !bytes.Equal(known, logged):
		r[string(route)] = nil
	}
	return logged
}

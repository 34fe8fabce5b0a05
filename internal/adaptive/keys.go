package adaptive

import (
	"extauthz/internal/meter"
)

const (
	// trackedKeys is the size of a valve's table of rates. Keys that share a place
	// look like one busier key, which control.Gain makes up for.
	trackedKeys = 8192
	// A rate is averaged over the key's last few calls, so that it is known as soon
	// for 1,000 calls a second as for one.
	keepOfPast = 0.8
	// A surge is calls that come surgeRatio times as fast as the key's usual ones.
	// After burst of them, that is taken as its rate.
	surgeRatio = 6
	burst      = 10
	// knownAfter is how many calls in a row show that a place holds one key's rate.
	knownAfter = 4
)

// keyRate is how fast a key has lately asked for hits on this node.
type keyRate struct {
	last         meter.Time
	usual, surge pulse
	surging      uint8
	// calls counts those in a row that had tag.
	calls uint8
	tag   uint16
}

type pulse struct{ hits, seconds float32 }

func (p pulse) rate() float64 { return float64(p.hits) / max(float64(p.seconds), 1e-9) }

func tagOf(key uint64) uint16 { return uint16(key >> 48) }

func (k *keyRate) belongsTo(key uint64) bool { return k.tag == tagOf(key) && k.calls >= knownAfter }

// add takes no gap as longer than longestGap, which would take long to forget.
func (k *keyRate) add(now meter.Time, key, hits uint64, longestGap float64) {
	if k.tag != tagOf(key) {
		k.tag, k.calls = tagOf(key), 0
	}
	call := pulse{hits: float32(hits), seconds: float32(min(max(now.Sub(k.last).Seconds(), 0), longestGap))}
	k.last, k.calls = now, min(k.calls+1, knownAfter)
	k.surge, k.surging = pulse{k.surge.hits + call.hits, k.surge.seconds + call.seconds}, k.surging+1
	if k.surge.rate() < surgeRatio*k.usual.rate() || k.usual.hits == 0 {
		k.surge, k.surging = pulse{}, 0
	}
	k.usual = pulse{keepOfPast*k.usual.hits + call.hits, keepOfPast*k.usual.seconds + call.seconds}
	if k.surging == burst {
		k.usual, k.surge, k.surging = pulse{k.surge.hits / 2, k.surge.seconds / 2}, pulse{}, 0
	}
}

// likely is the key's usual rate, or that of a surge of at least so many calls.
func (k *keyRate) likely(calls uint8) float64 {
	if k.surging >= calls {
		return k.surge.rate()
	}
	return k.usual.rate()
}

package source

import (
	"strings"

	"extauthz/internal/spelling"
)

// client returns the entry of X-Forwarded-For that the furthest of hops proxies
// wrote, or else the peer. Entries to its left are the client's own words.
func client(peer, forwarded string, hops int) string {
	peerIP, _ := spelling.ParseAddress(peer)
	for last := true; forwarded != ""; last = false {
		comma := strings.LastIndexByte(forwarded, ',')
		entry := forwarded[comma+1:]
		forwarded = forwarded[:max(comma, 0)]
		ip, ok := spelling.ParseAddress(entry)
		if last && ok && ip == peerIP {
			continue // Envoy's own addition, under use_remote_address
		}
		if hops--; hops == 0 {
			if ok {
				return entry
			}
			break
		}
	}
	return peer
}

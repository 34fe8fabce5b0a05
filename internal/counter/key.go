package counter

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"extauthz/internal/meter"
)

// Key is the digest that a count is kept under. The values that went into it
// never leave the node.
type Key [16]byte

// Compare orders keys. Shards are locked in this order.
func (k Key) Compare(other Key) int { return bytes.Compare(k[:], other[:]) }

func (k *Key) shard() uint8 { return k[0] / (256 / shardCount) }

// Name is the text that keys are made from. Each part is prefixed with its
// length, so different parts never make the same name.
type Name []byte

// The tags keep a group or a pattern apart from a value that is spelt like it.
const (
	tagText byte = iota
	tagPattern
	tagGroup
	tagOther
)

// Text appends a domain, a key or a value.
func (n Name) Text(s string) Name { return n.part(tagText, s) }

// Pattern appends a pattern whose matches are counted as one.
func (n Name) Pattern(s string) Name { return n.part(tagPattern, s) }

// Group appends a group whose members are counted as one.
func (n Name) Group(s string) Name { return n.part(tagGroup, s) }

// Key appends the digest of another name.
func (n Name) Key(k Key) Name { return append(append(n, byte(len(k))<<2|tagOther), k[:]...) }

// Kind appends a number that says what the next part is.
func (n Name) Kind(kind uint8) Name { return append(n, 1<<2|tagOther, kind) }

func (n Name) part(tag byte, s string) Name {
	return append(binary.AppendUvarint(n, uint64(len(s))<<2|uint64(tag)), s...)
}

// Digest stands for the name in its keys, so that a long value is hashed once
// however many limits it meets.
func (n Name) Digest() Key {
	sum := sha256.Sum256(n)
	return Key(sum[:len(Key{})])
}

// For returns the key of the count that a name's digest has under one
// meter.Limit.Identity.
func (k Key) For(identity uint64) Key {
	// Multiplying by an odd number spreads identities and merges none.
	binary.LittleEndian.PutUint64(k[8:], binary.LittleEndian.Uint64(k[8:])^identity*0x9e3779b97f4a7c15)
	return k
}

// Ticket orders the rounds in which nodes ask about keys.
type Ticket struct {
	Clock uint64
	Node  meter.NodeID
}

// Before reports whether t has the earlier claim.
func (t Ticket) Before(other Ticket) bool {
	return cmp.Or(cmp.Compare(t.Clock, other.Clock), cmp.Compare(t.Node, other.Node)) < 0
}

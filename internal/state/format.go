package state

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"extauthz/internal/wire"
)

// A file is a header and then frames. docs/operations.md describes them. Every
// version keeps the header's layout, so that an older one knows to keep off.
const (
	magic      = "extauthz"
	version    = 1
	headerSize = len(magic) + 8

	frameMark     = "\xffxa\xfe"
	frameHeadSize = len(frameMark) + 12
	// frameSize is where a frame is closed. It bounds what one bad byte loses.
	frameSize = 32 << 10
)

// The fields of a frame, after counter.RecordField.
const (
	fieldMembers = 2
	// fieldWhole is in the frame that ends the snapshot.
	fieldWhole = 3
)

// maxMembers is far above any cluster, and bounds what a file can make a node assume.
const maxMembers = 1024

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// sealed reports whether b starts with a mark and ends with the checksum of the rest.
func sealed(b []byte, mark string) bool {
	return string(b[:len(mark)]) == mark && checksum(b[:len(b)-4]) == order.Uint32(b[len(b)-4:])
}

func header(version uint32) []byte {
	b := order.AppendUint32([]byte(magic), version)
	return order.AppendUint32(b, checksum(b))
}

// beginFrame empties b and leaves room for a frame's head.
func beginFrame(b []byte) []byte { return append(b[:0], make([]byte, frameHeadSize)...) }

// endFrame fills in the head. A frame that holds nothing comes back empty.
func endFrame(b []byte) []byte {
	body := b[frameHeadSize:]
	if len(body) == 0 {
		return b[:0]
	}
	head := order.AppendUint32(append(b[:0], frameMark...), uint32(len(body)))
	head = order.AppendUint32(head, checksum(body))
	order.PutUint32(b[len(head):], checksum(head))
	return b
}

// contents is what a reading tells of a file, besides its records.
type contents struct {
	members int
	// snapshot is where the snapshot ends, and end where the next frame may go.
	snapshot, end int64
	// skipped is how many bytes did not check out.
	skipped int64
}

func (c contents) damaged() bool { return c.skipped > 0 || c.snapshot == 0 }

// read gives visit the body of each frame that checks out. Damage is not an
// error: reading goes on from the next frame.
func read(file io.ReaderAt, size int64, visit func(body []byte) error) (c contents, err error) {
	c.end = int64(headerSize)
	if size < c.end {
		c.skipped = size
		return c, nil
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 2*frameSize)
	body := make([]byte, headerSize)
	if _, err := io.ReadFull(in, body); err != nil {
		return c, err
	}
	if !sealed(body, magic) {
		c.skipped = c.end
	} else if v := order.Uint32(body[len(magic):]); v > version {
		return c, fmt.Errorf("the file has format %d, from a newer release, and this one knows %d: upgrade, or move the file away", v, version)
	}
	for c.end+int64(frameHeadSize) <= size {
		head, err := in.Peek(frameHeadSize)
		if err != nil {
			return c, err
		}
		if !sealed(head, frameMark) {
			_, _ = in.Discard(1) // It was peeked at.
			c.end++
			c.skipped++
			continue
		}
		length, sum := int64(frameHeadSize)+int64(order.Uint32(head[len(frameMark):])), order.Uint32(head[len(frameMark)+4:])
		// The next frame goes after all that a torn one claims, or it would be taken for part of that.
		if c.end += length; c.end > size {
			c.skipped += size - (c.end - length)
			return c, nil
		}
		body = slices.Grow(body[:0], int(length))[:length]
		if _, err := io.ReadFull(in, body); err != nil {
			return c, err
		}
		if body := body[frameHeadSize:]; checksum(body) != sum || visit(body) != nil {
			c.skipped += length
		} else {
			c.note(body)
		}
	}
	c.skipped += size - c.end
	c.end = size
	return c, nil
}

// note takes in a frame's own fields, which never follow a record.
func (c *contents) note(body []byte) {
	for fields := wire.Read(body); fields.Next(); {
		switch fields.Number {
		case fieldMembers:
			c.members = int(min(fields.Uint, maxMembers))
		case fieldWhole:
			c.snapshot = c.end
		default:
			return
		}
	}
}

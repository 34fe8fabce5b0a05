package rls

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

// backlog is a connection that always has more to read, and its listener.
type backlog struct {
	net.Conn
	net.Listener
	unread *bytes.Reader
}

func (b backlog) Read(p []byte) (int, error) { return b.unread.Read(p) }
func (b backlog) Accept() (net.Conn, error)  { return b, nil }
func (b backlog) Close() error               { return nil }

func TestABacklogIsReadWholeWithATurnBetweenBatches(t *testing.T) {
	ended := make(chan struct{})
	close(ended)
	for name, round := range map[string]<-chan struct{}{"no round": nil, "a round ends": ended, "a round hangs": make(chan struct{})} {
		t.Run(name, func(t *testing.T) {
			sent := make([]byte, 100<<10)
			_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
			turns := 0
			listener, err := newIntake(backlog{unread: bytes.NewReader(sent)}, func() <-chan struct{} { turns++; return round })
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			conn, _ := listener.Accept()

			buffer := make([]byte, 32<<10)
			first, err := conn.Read(buffer)
			if first != firstBatch || turns != 0 || err != nil {
				t.Fatalf("the first read took %d bytes after %d turns (%v), want %d at once", first, turns, err, firstBatch)
			}
			got := bytes.NewBuffer(bytes.Clone(buffer[:first]))
			if _, err := io.CopyBuffer(struct{ io.Writer }{got}, conn, buffer); err != nil || !bytes.Equal(got.Bytes(), sent) {
				t.Fatalf("read %d of %d bytes: %v", got.Len(), len(sent), err)
			}
			if least := len(sent)/len(buffer) - 1; turns < least {
				t.Errorf("others had %d turns, want at least %d", turns, least)
			}
		})
	}
}

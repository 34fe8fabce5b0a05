package rls

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

const (
	// replyCapacity is above the size under which grpc-go pools no buffer.
	replyCapacity = 2 << 10
	// maxPooled keeps one large call from pinning its memory.
	maxPooled = 64 << 10
)

// receiver is a message that reads itself. It cannot fail, because grpc-go
// would send the error before the handler could refuse the call.
type receiver interface {
	receive(data mem.BufferSlice)
}

// codec leaves the doors' messages to themselves, since Go's protobuf rejects
// the invalid UTF-8 that Envoy forwards. Other services get the stock codec.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if r, ok := v.(receiver); ok {
		r.receive(data)
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if r, ok := v.(*reply); ok {
		r.buffers[0] = mem.NewBuffer(&r.bytes, r)
		return r.buffers[:], nil
	}
	return c.CodecV2.Marshal(v)
}

// reply is an encoded message. grpc-go writes it after the handler returns, so
// it acts as its own mem.BufferPool to learn when it is free.
type reply struct {
	bytes   []byte
	buffers [1]mem.Buffer
	pool    *sync.Pool
}

// replyPool hands out empty replies. Its zero value is ready.
type replyPool struct{ pool sync.Pool }

func (p *replyPool) get() *reply {
	if r, ok := p.pool.Get().(*reply); ok {
		r.bytes = r.bytes[:0]
		return r
	}
	return &reply{bytes: make([]byte, 0, replyCapacity), pool: &p.pool}
}

func (r *reply) Get(length int) *[]byte { return mem.NopBufferPool{}.Get(length) }

func (r *reply) Put(*[]byte) {
	if cap(r.bytes) <= maxPooled {
		r.pool.Put(r)
	}
}

package rls

import (
	"math"
	"strings"
	"testing"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typepb "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
	"extauthz/internal/wire"
)

// plain is what the generated code makes of a request.
func plain(r *pb.RateLimitRequest) limiter.Request {
	want := limiter.Request{Domain: r.GetDomain(), Hits: uint64(r.GetHitsAddend())}
	for _, d := range r.GetDescriptors() {
		w := limiter.Descriptor{
			Hits: d.GetHitsAddend().GetValue(), HasHits: d.GetHitsAddend() != nil, Refund: d.GetIsNegativeHits(),
		}
		for _, e := range d.GetEntries() {
			w.Entries = append(w.Entries, rules.Entry{Key: e.GetKey(), Value: e.GetValue()})
		}
		if l := d.GetLimit(); l != nil {
			w.HasOverride, w.Override.Amount, w.Override.Period.Count = true, uint64(l.GetRequestsPerUnit()), 1
			if l.GetUnitMultiplier() != nil {
				w.Override.Period.Count = l.GetUnitMultiplier().GetValue()
			}
			if l.GetUnit() > 0 && l.GetUnit() <= math.MaxUint8 {
				w.Override.Period.Unit = meter.Unit(l.GetUnit())
			}
		}
		want.Descriptors = append(want.Descriptors, w)
	}
	return want
}

// compareDecoders holds x's reading of message to the generated code's.
func compareDecoders(t rapid.TB, x *exchange, message []byte) {
	half := len(message) / 2
	x.receive(mem.BufferSlice{mem.SliceBuffer(message[:half]), mem.SliceBuffer(message[half:])})
	var generated pb.RateLimitRequest
	err := proto.Unmarshal(message, &generated)
	switch {
	case x.fault != noFault && x.fault != undecodable: // the limits are ours alone
	case err != nil && strings.Contains(err.Error(), "UTF-8"): // and so is this leniency
	case (err != nil) != (x.fault == undecodable):
		t.Fatalf("fault %v, but the generated code says %v", x.fault, err)
	case err == nil:
		if diff := cmp.Diff(plain(&generated), x.call.Request, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("request (-generated +ours):\n%s", diff)
		}
	}
}

func drawDescriptor(t *rapid.T) *commonpb.RateLimitDescriptor {
	d := &commonpb.RateLimitDescriptor{IsNegativeHits: rapid.Bool().Draw(t, "refund")}
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		d.Entries = append(d.Entries, &commonpb.RateLimitDescriptor_Entry{
			Key: rapid.String().Draw(t, "key"), Value: rapid.String().Draw(t, "value"),
		})
	}
	if rapid.Bool().Draw(t, "has hits") {
		d.HitsAddend = wrapperspb.UInt64(rapid.Uint64().Draw(t, "hits"))
	}
	if rapid.Bool().Draw(t, "has override") {
		d.Limit = &commonpb.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: rapid.Uint32().Draw(t, "amount"),
			Unit:            typepb.RateLimitUnit(rapid.Int32().Draw(t, "unit")),
		}
		if rapid.Bool().Draw(t, "has multiplier") {
			d.Limit.UnitMultiplier = wrapperspb.UInt32(rapid.Uint32().Draw(t, "multiplier"))
		}
	}
	return d
}

func TestDecodesWhatGeneratedCodeEncodes(t *testing.T) {
	var x exchange // shared, so that leftovers would show
	rapid.Check(t, func(t *rapid.T) {
		message, err := proto.Marshal(&pb.RateLimitRequest{
			Domain:      rapid.String().Draw(t, "domain"),
			HitsAddend:  rapid.Uint32().Draw(t, "hits"),
			Descriptors: rapid.SliceOfN(rapid.Custom(drawDescriptor), 0, 4).Draw(t, "descriptors"),
		})
		if err != nil {
			t.Fatal(err)
		}
		compareDecoders(t, &x, message)
		if x.fault != noFault {
			t.Fatalf("fault %v", x.fault)
		}
		compareDecoders(t, &x, message[:rapid.IntRange(0, len(message)).Draw(t, "cut")])
	})
}

// drawFields makes what no encoder would: repeated and unknown fields, wrong
// wire types, oversized numbers.
func drawFields(t *rapid.T, depth int) []byte {
	var b []byte
	for range rapid.IntRange(0, 5).Draw(t, "fields") {
		number := rapid.SampledFrom([]protowire.Number{2, 3, 1, 4, 5}).Draw(t, "number")
		switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
		case kind < 3 && depth > 0:
			b = protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), drawFields(t, depth-1))
		case kind < 5:
			b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), rapid.Uint64().Draw(t, "n"))
		default:
			b = protowire.AppendFixed32(protowire.AppendTag(b, number, protowire.Fixed32Type), 7)
		}
	}
	return b
}

func TestDecodesOddMessagesAsGeneratedCodeDoes(t *testing.T) {
	var x exchange
	rapid.Check(t, func(t *rapid.T) {
		descriptor := drawFields(t, 2)
		compareDecoders(t, &x, wire.AppendBytes(nil, 2, descriptor))
		compareDecoders(t, &x, drawFields(t, 3))
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x0a\x01d\x12\x08\x0a\x06\x0a\x01k\x12\x01v\x18\x02"))
	f.Add([]byte("\x12\x0e\x12\x06\x10\x02\x1a\x02\x08\x05\x12\x04\x08\x09\x1a\x00")) // an override in two parts
	f.Add([]byte("\x12\x08\x1a\x02\x08\x05\x1a\x00\x20\x01"))                         // hits in two parts
	f.Add([]byte("\x12\x03\x1a\x01\x08"))                                             // a torn wrapper
	f.Add([]byte("\x12\x03\x0a\x01\x0a"))                                             // a torn entry
	f.Add([]byte("\x2b\x08\x01\x2c"))                                                 // a group
	f.Add([]byte("\x80\x80\x80\x80\x10\x00"))                                         // too high a field number
	f.Fuzz(func(t *testing.T, message []byte) { compareDecoders(t, new(exchange), message) })
}

package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"extauthz/tools/load"
	"extauthz/tools/rig"
)

// Remaining asks each node what is left of a count, without spending any.
func Remaining(conns []*load.Conn, key, value string) ([]int, error) {
	look, err := proto.Marshal(&rlsv3.RateLimitRequest{Domain: Domain, Descriptors: []*commonv3.RateLimitDescriptor{{
		Entries:    []*commonv3.RateLimitDescriptor_Entry{{Key: key, Value: value}},
		HitsAddend: wrapperspb.UInt64(0),
	}}})
	if err != nil {
		return nil, err
	}
	var left []int
	for _, conn := range conns {
		reply := conn.Call(look, load.DefaultTimeout)
		if reply.Err != nil {
			return nil, reply.Err
		}
		var response rlsv3.RateLimitResponse
		if err := proto.Unmarshal(reply.Body, &response); err != nil {
			return nil, err
		}
		statuses := response.GetStatuses()
		if len(statuses) != 1 || statuses[0].GetCurrentLimit() == nil {
			return nil, fmt.Errorf("%s=%s meets no limit", key, value)
		}
		left = append(left, int(statuses[0].GetLimitRemaining()))
	}
	return left, nil
}

// AwaitRemaining waits until every node says that exactly want is left.
func AwaitRemaining(ctx context.Context, conns []*load.Conn, key, value string, want int) error {
	return awaitBetween(ctx, conns, key, value, want, want)
}

func awaitBetween(ctx context.Context, conns []*load.Conn, key, value string, least, most int) error {
	return rig.Poll(ctx, func(context.Context) error {
		left, err := Remaining(conns, key, value)
		if err == nil && (slices.Min(left) != slices.Max(left) || left[0] < least || left[0] > most) {
			err = fmt.Errorf("%v remain of %s=%s, want %d on each node", left, key, value, most)
		}
		return err
	})
}

// InTime notes how long something has taken since began, which must be within mark.
func (t *Trial) InTime(what string, began time.Time, mark time.Duration) {
	t.within(what, span{began, time.Now()}, mark)
}

func (t *Trial) within(what string, s span, mark time.Duration) {
	elapsed := s.to.Sub(s.from)
	t.Notef("%s after %s", what, Seconds(elapsed))
	if elapsed > mark {
		t.MissUnlessStalledf(s.from, s.to, elapsed-mark, "%s after %v, want within %v", what, elapsed.Round(time.Millisecond), mark)
	}
}

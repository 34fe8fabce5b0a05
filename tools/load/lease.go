package load

import (
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
)

// Call sends a rate-limit request and waits for the reply.
func (c *Conn) Call(message []byte, timeout time.Duration) Reply {
	replies := make(chan Reply, 1)
	c.Send(Method, message, timeout, func(r Reply) { replies <- r })
	return <-replies
}

// Lease returns what frees the slots that the call took, or "".
func (r Reply) Lease() (string, error) {
	var response rlsv3.RateLimitResponse
	err := proto.Unmarshal(r.Body, &response)
	return response.GetDynamicMetadata().GetFields()["lease"].GetStringValue(), err
}

// Release encodes the request that Envoy sends when a leased stream is done.
func Release(domain, lease string) []byte {
	return Request(domain, []Descriptor{{{Key: "extauthz.release", Value: lease}}}, 1)
}

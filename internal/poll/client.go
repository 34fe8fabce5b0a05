package poll

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"extauthz/internal/adaptive"
	"extauthz/internal/rules"
)

const maxAnswerBytes = 1 << 20

var errNotNumbers = errors.New("want a scalar or an instant vector of numbers")

// A client runs one query. It is set up on first use, and again until that
// works, since its files may be mounted late.
type client struct {
	query rules.Query
	http  *http.Client
	api   v1.API
}

// ask returns a value, Empty, or Failed and why.
func (c *client) ask(ctx context.Context, timeout time.Duration) (float64, adaptive.Health, error) {
	if c.api == nil {
		if err := c.setUp(); err != nil {
			return 0, adaptive.Failed, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// With no time given, Prometheus uses its own clock.
	answer, _, _, err := c.api.Query(ctx, c.query.Text, time.Time{}, v1.WithTimeout(timeout))
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", timeout)
	}
	if err != nil {
		return 0, adaptive.Failed, err
	}
	switch answer := answer.(type) {
	case *model.Scalar:
		return float64(answer.Value), "", nil
	case model.Vector:
		return highest(answer)
	default:
		return 0, adaptive.Failed, errNotNumbers
	}
}

// highest passes over NaN and infinities, which one idle instance's ratio can
// be. It returns NaN if there is nothing else.
func highest(vector model.Vector) (float64, adaptive.Health, error) {
	if len(vector) == 0 {
		return 0, adaptive.Empty, nil
	}
	top := math.NaN()
	for _, sample := range vector {
		if sample == nil || sample.Histogram != nil {
			return 0, adaptive.Failed, errNotNumbers
		}
		if value := float64(sample.Value); !math.IsInf(value, 0) && (value > top || math.IsNaN(top)) {
			top = value
		}
	}
	return top, "", nil
}

func (c *client) setUp() (err error) {
	settings := config.HTTPClientConfig{
		TLSConfig:       config.TLSConfig{CARef: c.query.CAFile, CertRef: c.query.CertFile, KeyRef: c.query.KeyFile},
		FollowRedirects: false, // The token is for the address in the rules alone.
	}
	if c.query.TokenFile != "" {
		settings.Authorization = &config.Authorization{Type: "Bearer", CredentialsRef: c.query.TokenFile}
	}
	c.http, err = config.NewClientFromConfig(settings, "prometheus", config.WithSecretManager(files{}), config.WithUserAgent("extauthz"))
	if err != nil {
		return err
	}
	bounded := *c.http
	bounded.Transport = boundedTransport{c.http.Transport}
	endpoint, err := api.NewClient(api.Config{Address: c.query.URL, Client: &bounded})
	if err != nil {
		return err
	}
	c.api = v1.NewAPI(endpoint)
	return nil
}

func (c *client) close() {
	if c.http != nil {
		c.http.CloseIdleConnections()
	}
}

// files reads the token and TLS files, for each query, as editors save them.
type files struct{}

func (files) Fetch(_ context.Context, path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), err
}

type boundedTransport struct{ next http.RoundTripper }

func (t boundedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// explain returns a cause that is fit for a log: short, and without the URL,
// which may hold credentials.
func explain(err error) string {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return "the answer is over 1 MiB: aggregate it, as with max()"
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return fmt.Sprintf("%.300s", err)
}

package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
)

// Response is an HTTP response, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request and reads the response.
func Do(req *http.Request) (Response, error) {
	client := http.Client{Timeout: patience}
	resp, err := client.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, err
}

// Get returns the body of a page. Any status but 200 is an error.
func Get(ctx context.Context, addr netip.AddrPort, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr.String()+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := Do(req)
	if err == nil && resp.Status != http.StatusOK {
		err = fmt.Errorf("GET %s: status %d: %s", req.URL, resp.Status, strings.TrimSpace(resp.Body))
	}
	return resp.Body, err
}

// awaitPage waits until a page answers 200.
func (p *Process) awaitPage(ctx context.Context, addr netip.AddrPort, path string) error {
	return p.Await(ctx, func(ctx context.Context) error {
		_, err := Get(ctx, addr, path)
		return err
	})
}

type scraper func(ctx context.Context, name string, labels ...string) (float64, error)

func (p *Process) awaitMetric(ctx context.Context, scrape scraper, want float64, name string, labels ...string) error {
	return p.Await(ctx, func(ctx context.Context) error {
		got, err := scrape(ctx, name, labels...)
		if err == nil && got != want {
			err = fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return err
	})
}

// Sum adds up the series of a metric on a Prometheus text page that have all
// the given labels, each written as on the page: `state="live"`. Finding none is
// an error, so that a misspelt name cannot pass for zero.
func Sum(page, name string, labels ...string) (float64, error) {
	var sum float64
	found := false
	for line := range strings.Lines(page) {
		rest, ok := strings.CutPrefix(line, name)
		if !ok || strings.IndexAny(rest, " {") != 0 {
			continue
		}
		end := strings.LastIndexByte(rest, ' ') + 1
		if !hasLabels(rest[:end], labels) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(rest[end:]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric %s: %w", name, err)
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("no series %s{%s}", name, strings.Join(labels, ","))
	}
	return sum, nil
}

func hasLabels(series string, labels []string) bool {
	for _, label := range labels {
		if !strings.Contains(series, "{"+label) && !strings.Contains(series, ","+label) {
			return false
		}
	}
	return true
}

// Serve runs an HTTP server in this process until the rig closes. It also takes
// HTTP/2 without TLS, with room for a flood of calls on one connection.
func (r *Rig) Serve(handler http.Handler) (netip.AddrPort, error) {
	addr, err := r.Addr()
	if err != nil {
		return addr, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return addr, err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: patience,
		Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100000},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener) //nolint:errcheck // Ends with ErrServerClosed; clients see any other end.
	r.onClose(server.Close)
	return addr, nil
}

// BackendBody is what the backend answers.
const BackendBody = "Hello from the backend.\n"

// Backend serves BackendBody on every path.
func (r *Rig) Backend() (netip.AddrPort, error) {
	return r.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, BackendBody)
	}))
}

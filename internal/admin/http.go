package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes bounds the memory that callers without a token can tie up.
const maxScrapes = 4

// NewServer returns a server that slow or idle clients cannot hold for long.
func NewServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute, // pprof extends it for a long profile.
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// Public returns the handler of the HTTP port. Only json is guarded.
func Public(sources Sources, metrics prometheus.Gatherer, json http.Handler, token Token) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/json", token.guard(json))
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { plain(w, "OK") })
	mux.HandleFunc("GET /healthcheck", func(w http.ResponseWriter, _ *http.Request) {
		if !sources.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		plain(w, "OK")
	})
	return mux
}

// Private returns the handler of the admin port.
func Private(sources Sources, token Token, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /rlconfig", func(w http.ResponseWriter, _ *http.Request) { plain(w, sources.Rules().Describe()) })
	loadAPI{sources.Governor, token, log}.register(mux)
	statusAPI{sources, token, log}.register(mux)
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	// The command line may hold a NATS password.
	mux.Handle("/debug/pprof/cmdline", http.NotFoundHandler())
	return withPage(token.guard(mux))
}

func plain(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	fmt.Fprint(w, text)
}

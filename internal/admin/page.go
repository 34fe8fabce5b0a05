package admin

import (
	"embed"
	"net/http"
)

// page/uplot holds unchanged files of the npm package uplot 1.6.32.
//
//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page reach only its own node. With Trusted Types, the
// browser refuses to parse any string as HTML, so a client's value cannot be.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// withPage serves the page's files before a guarded handler. They hold no data
// and need no token, which a browser could not send until the page has asked for it.
func withPage(guarded http.Handler) http.Handler {
	serve := func(w http.ResponseWriter, r *http.Request, name string) {
		if fromAnotherSite(r) {
			guarded.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, pageFiles, name)
	}
	mux := http.NewServeMux()
	mux.Handle("/", guarded)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "page/index.html") })
	mux.HandleFunc("GET /page/", func(w http.ResponseWriter, r *http.Request) { serve(w, r, r.URL.Path) })
	return mux
}

package admin

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"extauthz/internal/counter"
	"extauthz/internal/explain"
	"extauthz/internal/stats"
)

const (
	maxQueryBytes = 64 << 10
	queryExample  = `{"domain": "api", "descriptors": ["client=acme"]}`
)

var nodeID = regexp.MustCompile(`^[0-9a-f]{8}$`)

type statusAPI struct {
	sources Sources
	token   Token
	log     *slog.Logger
}

func (a statusAPI) register(mux *http.ServeMux) {
	mux.Handle("GET /api/v1/status", endpoint(a.status))
	mux.Handle("POST /api/v1/explain", endpoint(a.explain))
	mux.Handle("POST /api/v1/reset", endpoint(a.reset))
}

func (a statusAPI) status(w http.ResponseWriter, r *http.Request) error {
	reveal := r.URL.Query().Get("reveal")
	if !slices.Contains([]string{"", "true", "false"}, reveal) {
		return fmt.Errorf("reveal is %.40q: want true or false", reveal)
	}
	w.Header().Set("Cache-Control", "no-store")
	writeJSON(w, a.sources.Surveyor.current().overview(a.sources, reveal == "true"))
	return nil
}

func (a statusAPI) explain(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery[explain.Query](w, r)
	if err != nil {
		return err
	}
	report, err := explain.Explain(a.sources.Rules(), query)
	if err == nil {
		writeJSON(w, report)
	}
	return err
}

// A target is a client to reset: by its ID, or else by a call that it makes.
type target struct {
	ID string `json:"id"`
	explain.Query
}

func (a statusAPI) reset(w http.ResponseWriter, r *http.Request) error {
	client, err := readQuery[target](w, r)
	if err != nil {
		return err
	}
	keys, err := a.countsOf(client)
	if err != nil {
		return err
	}
	found := a.sources.Reset(keys)
	a.sources.Surveyor.forget(keys)
	a.log.Warn("client reset", "id", clientID(keys[:min(len(keys), stats.MaxCounts)]), "had_spent", found, "from", r.RemoteAddr, "with_token", a.token.heldBy(r))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a statusAPI) countsOf(client target) ([]counter.Key, error) {
	switch call := len(client.Descriptors) > 0 || client.Request != ""; {
	case call == (client.ID != ""):
		return nil, fmt.Errorf(`want either an "id" from /api/v1/status or a call, as in %s`, queryExample)
	case !call:
		return parseClientID(client.ID)
	}
	keys, err := countsOfQuery(a.sources.Rules(), client.Query)
	if err == nil && len(keys) == 0 {
		err = errors.New("the call meets no limit, so it has no count to reset: /api/v1/explain says why")
	}
	return keys, err
}

func parseClientID(id string) (keys []counter.Key, _ error) {
	const size = len(counter.Key{})
	data, err := hex.DecodeString(id)
	if err != nil || len(data) == 0 || len(data)%size != 0 {
		return nil, fmt.Errorf(`"id" is %.40q: want a client's whole id from /api/v1/status`, id)
	}
	for key := range slices.Chunk(data, size) {
		keys = append(keys, counter.Key(key))
	}
	return keys, nil
}

func readQuery[T explain.Query | target](w http.ResponseWriter, r *http.Request) (query T, _ error) {
	body, err := readBody(w, r, maxQueryBytes)
	if err != nil {
		return query, err
	}
	if err := decodeStrictly(body, &query); err != nil {
		return query, fmt.Errorf("cannot read the body (%.120s): want JSON such as %s", stats.Label(err.Error()), queryExample)
	}
	return query, nil
}

// decodeStrictly refuses unknown fields, and anything after the value.
func decodeStrictly[T any](body string, into *T) error {
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if decoder.InputOffset() != int64(len(body)) {
		return errors.New("more follows the first value")
	}
	return nil
}

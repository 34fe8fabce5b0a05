package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"extauthz/internal/adaptive"
)

const (
	maxBodyBytes = 1 << 10
	pinExample   = `{"factor": 0.5, "for": "10m"}`
)

// Governor is the part of an [adaptive.Governor] that operators see and steer.
type Governor interface {
	Status() []adaptive.Status
	Leads(load string) bool
	Push(now time.Time, load, gauge string, value float64) error
	Pin(now time.Time, load string, factor float64, d time.Duration) error
}

type loadAPI struct {
	governor Governor
	token    Token
	log      *slog.Logger
}

func (a loadAPI) register(mux *http.ServeMux) {
	mux.Handle("GET /api/v1/load", endpoint(a.list))
	mux.Handle("GET /api/v1/load/{load}", endpoint(a.show))
	mux.Handle("PUT /api/v1/load/{load}/{signal}", endpoint(a.push))
	mux.Handle("PUT /api/v1/pin/{load}", endpoint(a.pin))
	mux.Handle("DELETE /api/v1/pin/{load}", endpoint(a.unpin))
}

// An endpoint's error is the caller's fault, and is answered in plain text.
type endpoint func(http.ResponseWriter, *http.Request) error

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := e(w, r)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		http.Error(w, fmt.Sprintf("the body is over %d bytes", tooLarge.Limit), http.StatusRequestEntityTooLarge)
	} else if errors.Is(err, adaptive.ErrUnknown) {
		http.Error(w, err.Error(), http.StatusNotFound)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (a loadAPI) list(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, append([]adaptive.Status{}, a.governor.Status()...)) // [] in JSON, not null
	return nil
}

func (a loadAPI) show(w http.ResponseWriter, r *http.Request) error {
	for _, status := range a.governor.Status() {
		if status.Load == r.PathValue("load") {
			writeJSON(w, status)
			return nil
		}
	}
	return fmt.Errorf("load %q: %w", r.PathValue("load"), adaptive.ErrUnknown)
}

func (a loadAPI) push(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r, maxBodyBytes)
	if err != nil {
		return err
	}
	// Out of range, the value is infinite, which the governor shows as invalid.
	value, err := strconv.ParseFloat(body, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return fmt.Errorf("body %.40q: want one number, such as 512 or 0.8", body)
	}
	if err := a.governor.Push(time.Now(), r.PathValue("load"), r.PathValue("signal"), value); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a loadAPI) pin(w http.ResponseWriter, r *http.Request) error {
	body, err := readBody(w, r, maxBodyBytes)
	if err != nil {
		return err
	}
	factor, d, err := parsePin(body)
	if err != nil {
		return err
	}
	return a.setPin(w, r, factor, d, "factor pinned", slog.Float64("factor", factor), slog.String("for", d.String()))
}

func (a loadAPI) unpin(w http.ResponseWriter, r *http.Request) error {
	return a.setPin(w, r, 1, 0, "pin ended")
}

// setPin logs what was done, and all that is known of who did it.
func (a loadAPI) setPin(w http.ResponseWriter, r *http.Request, factor float64, d time.Duration, did string, details ...slog.Attr) error {
	if err := a.governor.Pin(time.Now(), r.PathValue("load"), factor, d); err != nil {
		return err
	}
	a.log.With("load", r.PathValue("load"), "from", r.RemoteAddr, "with_token", a.token.heldBy(r)).
		LogAttrs(r.Context(), slog.LevelWarn, did, details...)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func parsePin(body string) (factor float64, d time.Duration, err error) {
	var pin struct {
		Factor float64 `json:"factor"`
		For    string  `json:"for"`
	}
	if decodeStrictly(body, &pin) != nil {
		return 0, 0, fmt.Errorf("body %.80q: want a factor and a time and nothing else, as in %s", body, pinExample)
	}
	if pin.Factor <= 0 || pin.Factor > 1 {
		return 0, 0, fmt.Errorf(`"factor" is %v: want above 0 and at most 1, as in %s`, pin.Factor, pinExample)
	}
	if d, err = time.ParseDuration(pin.For); err != nil || d <= 0 || d > adaptive.MaxPin {
		return 0, 0, fmt.Errorf(`"for" is %.40q: want a time such as "90s" or "2h", up to "%.0fh"`, pin.For, adaptive.MaxPin.Hours())
	}
	return pin.Factor, d, nil
}

// readBody ignores Content-Type, since `curl -d` calls anything a form.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) (string, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	return trimText(data), err
}

func writeJSON[T any](w http.ResponseWriter, reply T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(reply) // fails only when the caller has left
}

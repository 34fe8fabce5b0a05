package rls

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"extauthz/internal/limiter"
)

// JSON returns the handler of /json, which takes the rate-limit call as protobuf
// JSON and answers 200, 429, 403 or 400. Faults are explained in plain text.
//
// Calls spend and refund, so those that a browser makes for another site are
// turned away. Authentication is left to the caller.
func (s *Server) JSON() http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(s.serveJSON))
}

func (s *Server) serveJSON(w http.ResponseWriter, r *http.Request) {
	x := s.acquire()
	defer s.release(x)
	cause := x.receiveJSON(http.MaxBytesReader(w, r.Body, limiter.MaxCallBytes))
	// The time to write runs from the call's turn, however long its queue. Setting it
	// fails only where there is no connection.
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Time{})
	response := s.answer(r.Context(), &s.jsonDoor, x, nil)
	_ = control.SetWriteDeadline(time.Now().Add(time.Minute))
	switch {
	case x.fault == noFault:
		if err := writeJSON(w, response, httpStatus(&x.call.Verdict)); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	case x.fault == badJSON:
		http.Error(w, x.fault.explain()+": "+cause.Error(), http.StatusBadRequest)
	case x.fault.isError():
		http.Error(w, x.fault.explain(), http.StatusBadRequest)
	default:
		http.Error(w, x.fault.explain(), http.StatusTooManyRequests)
	}
}

// receiveJSON goes by way of the wire format, so that the doors cannot differ.
// It sets x.fault, and returns the cause of a badJSON.
func (x *exchange) receiveJSON(body io.Reader) error {
	x.fault = badJSON
	text, err := io.ReadAll(body)
	if err != nil {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			x.fault = tooLarge
		}
		return err
	}
	var request pb.RateLimitRequest
	if err = protojson.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &request); err != nil {
		return err
	}
	if x.message, err = (proto.MarshalOptions{}).MarshalAppend(x.message[:0], &request); err != nil {
		return err
	}
	x.fault = x.decode()
	return nil
}

func writeJSON(w http.ResponseWriter, message []byte, refusal int) error {
	var response pb.RateLimitResponse
	if err := proto.Unmarshal(message, &response); err != nil {
		return err
	}
	text, err := protojson.Marshal(&response)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for _, h := range response.GetResponseHeadersToAdd() {
		w.Header().Set(h.GetKey(), h.GetValue())
	}
	if response.GetOverallCode() == pb.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(refusal)
	}
	_, _ = w.Write(text) // fails only when the caller has left
	return nil
}

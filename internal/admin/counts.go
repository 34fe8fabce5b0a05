package admin

import (
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/explain"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// countsOfQuery returns the counts of the descriptors that explain shows for a query.
func countsOfQuery(set *rules.Set, query explain.Query) ([]counter.Key, error) {
	call, _, err := query.Call(set)
	if err != nil {
		return nil, err
	}
	return countsOfCall(set, call), nil
}

func countsOfCall(set *rules.Set, call *limiter.Call) (keys []counter.Key) {
	limiter.New(counter.New(counter.Options{}), set, limiter.Options{}).Prepare(meter.At(time.Now()), call)
	for i := range call.Verdict.Descriptors {
		for key := range call.Counts(i) {
			keys = append(keys, key)
		}
	}
	return keys
}

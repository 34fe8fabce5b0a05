package admin

import (
	"regexp"
	"strconv"
	"time"

	"extauthz/internal/counter"
	"extauthz/internal/explain"
	"extauthz/internal/limiter"
	"extauthz/internal/meter"
	"extauthz/internal/rules"
)

// formattedEntry is one level of what explain.Format writes.
var formattedEntry = regexp.MustCompile(`("(?:[^"\\]|\\.)*"|[^=]*)=("(?:[^"\\]|\\.)*"|[^,]*),?`)

// countsOfQuery returns the counts of the descriptors that explain shows for a query.
func countsOfQuery(set *rules.Set, query explain.Query) ([]counter.Key, error) {
	report, err := explain.Explain(set, query)
	if err != nil {
		return nil, err
	}
	call := &limiter.Call{Request: limiter.Request{Domain: unquoted(report.Domain)}}
	for _, result := range report.Results {
		var d limiter.Descriptor
		for _, entry := range formattedEntry.FindAllStringSubmatch(result.Descriptor, -1) {
			d.Entries = append(d.Entries, rules.Entry{Key: unquoted(entry[1]), Value: unquoted(entry[2])})
		}
		call.Request.Descriptors = append(call.Request.Descriptors, d)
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

func unquoted(text string) string {
	if plain, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return plain
	}
	return text
}

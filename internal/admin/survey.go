package admin

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"extauthz/internal/counter"
)

const (
	// Questions go to surveySubject, and answers to a subject beneath it for the node that asked.
	surveySubject = "overview"
	// surveyFresh is how long one survey serves every watcher.
	surveyFresh = 500 * time.Millisecond
	// answerWait bounds the wait for peers. One that misses it is shown as it last
	// answered, for answerKept.
	answerWait, answerKept = 500 * time.Millisecond, 3 * time.Second
)

// Messenger carries messages to the other nodes.
type Messenger interface {
	Subscribe(subject string, fn func(data []byte))
	Publish(subject string, data []byte, urgent bool)
}

type question struct {
	From   string
	Number uint64
	// Forget has the ID of a client that was reset.
	Forget string `json:",omitempty"`
}

type answer struct {
	Number  uint64
	Took    time.Duration
	Figures figures

	arrived time.Time
}

// A Surveyor asks the cluster for its figures when someone wants them, and answers
// other nodes that do. So a cluster that nobody watches pays nothing.
type Surveyor struct {
	reader  reader
	peers   Messenger
	answers chan answer

	mu     sync.Mutex // held throughout a survey
	number uint64
	heard  map[string]answer // by node
	latest survey
}

// A survey is the figures of every node that answered, the asking node's first.
type survey struct {
	at    time.Time
	own   reading
	all   []figures
	nodes []NodeView
}

// NewSurveyor subscribes to peers, which is nil for a node that runs alone.
func NewSurveyor(sources Sources, peers Messenger) *Surveyor {
	s := &Surveyor{reader: reader{sources: sources}, peers: peers, answers: make(chan answer, 256), heard: map[string]answer{}}
	if peers != nil {
		peers.Subscribe(surveySubject, s.answer)
		peers.Subscribe(surveySubject+"."+sources.Cluster().Self, s.receive)
	}
	return s
}

func (s *Surveyor) answer(data []byte) {
	var q question
	began := time.Now()
	if json.Unmarshal(data, &q) != nil || !nodeID.MatchString(q.From) {
		return
	}
	if keys, err := parseClientID(q.Forget); err == nil {
		s.reader.sources.Samples.Forget(began, keys)
	}
	own := s.reader.read()
	publish(s.peers, surveySubject+"."+q.From, answer{Number: q.Number, Figures: own.figures, Took: time.Since(began)})
}

func (s *Surveyor) receive(data []byte) {
	a := answer{arrived: time.Now()}
	if json.Unmarshal(data, &a) != nil {
		return
	}
	select {
	case s.answers <- a:
	default: // Nobody has waited for these.
	}
}

func publish[T question | answer](peers Messenger, subject string, message T) {
	data, _ := json.Marshal(message) // Its numbers are finite.
	peers.Publish(subject, data, true)
}

// current returns a recent survey, which must not be changed.
func (s *Surveyor) current() survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.latest.at) < surveyFresh {
		return s.latest
	}
	if s.latest = s.askLocked(""); slices.ContainsFunc(s.latest.all, func(f figures) bool { return f.Cold }) {
		time.Sleep(leastSpan)
		s.latest = s.askLocked("")
	}
	return s.latest
}

// forget takes a client off every node's list, and waits for them as a survey does.
func (s *Surveyor) forget(keys []counter.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reader.sources.Samples.Forget(time.Now(), keys)
	clear(s.heard)
	s.askLocked(clientID(keys))
	s.latest = survey{}
}

func (s *Surveyor) askLocked(forget string) survey {
	cluster := s.reader.sources.Cluster()
	if cluster.Live > 0 {
		s.collectLocked(cluster, forget)
	}
	own, now := s.reader.read(), time.Now()
	maps.DeleteFunc(s.heard, func(_ string, a answer) bool { return now.Sub(a.arrived) > answerKept })
	result := survey{at: now, own: own, all: []figures{own.figures}, nodes: []NodeView{own.Node}}
	for _, peer := range cluster.Peers {
		node := NodeView{ID: peer.ID, State: silent, RulesVersion: peer.Rules, SkewSeconds: peer.Skew.Seconds()}
		if a, ok := s.heard[peer.ID]; ok && peer.Live {
			node, result.all = a.Figures.Node, append(result.all, a.Figures)
		} else if !peer.Heard.IsZero() {
			node.LagSeconds = now.Sub(peer.Heard).Seconds()
		}
		result.nodes = append(result.nodes, node)
	}
	return result
}

// collectLocked asks the live peers, and notes their answers.
func (s *Surveyor) collectLocked(cluster Cluster, forget string) {
	awaited := map[string]bool{}
	for _, peer := range cluster.Peers {
		if peer.Live {
			awaited[peer.ID] = true
		}
	}
	for range len(s.answers) {
		<-s.answers
	}
	s.number++
	asked, timeout := time.Now(), time.After(answerWait)
	publish(s.peers, surveySubject, question{From: cluster.Self, Number: s.number, Forget: forget})
	for len(awaited) > 0 {
		select {
		case a := <-s.answers:
			if node := &a.Figures.Node; a.Number == s.number && awaited[node.ID] {
				delete(awaited, node.ID)
				node.LagSeconds = max(a.arrived.Sub(asked)-a.Took, 0).Seconds()
				s.heard[node.ID] = a
			}
		case <-timeout:
			return
		}
	}
}

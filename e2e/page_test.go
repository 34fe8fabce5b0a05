package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"extauthz/tools/rig"
)

const pageRules = `domain: example
load:
  db: {push: {queue_depth: 500}}
descriptors:
  - key: user
    rate_limit: {unit: hour, requests_per_unit: 2}
  - key: team
    rate_limit: {unit: hour, requests_per_unit: 1000, adaptive: {load: db}}
`

// A tab is a page in headless Chromium, with a record of what it did.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu                   sync.Mutex
	complaints, requests []string
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	// With no path, chromedp looks on PATH.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(os.Getenv("CHROME")), chromedp.StartTimeout(time.Minute), chromedp.WindowSize(1400, 1200),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatalf("starting Chromium, which must be on PATH or named by CHROME: %v", err)
	}

	b := &tab{t: t, ctx: ctx}
	console, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for message, err := range console {
			if err == nil && message.Type != chromedp.ConsoleDebug {
				b.note(&b.complaints, message.String())
			}
		}
	}()
	go func() {
		for event, err := range requests {
			if err == nil {
				b.note(&b.requests, event.Request.URL)
			}
		}
	}()
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) note(list *[]string, line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, line)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// press uses the keyboard, since a refresh can move a button from under the mouse.
func (b *tab) press(selector string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), "\r"))
}

// await waits for an expression to hold, in which $ finds an element. It calls nudges before each look.
func (b *tab) await(expression string, nudges ...func()) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 45*time.Second)
	defer cancel()
	err := rig.Poll(ctx, func(ctx context.Context) error {
		for _, nudge := range nudges {
			nudge()
		}
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("($ => Boolean("+expression+"))(s => document.querySelector(s))"))
		if err == nil && !holds {
			err = fmt.Errorf("not true: %s", expression)
		}
		return err
	})
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.mu.Lock()
		defer b.mu.Unlock()
		b.t.Fatalf("%v\nconsole: %q\npage:\n%s", err, b.complaints, text)
	}
}

func shows(selector, text string) string {
	return fmt.Sprintf("$(%q).checkVisibility() && $(%[1]q).innerText.includes(%q)", selector, text)
}

// draws holds once a plot under selector has a line in one of the style sheet's colours.
func draws(selector, colour string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].some(canvas => {
		const want = getComputedStyle(canvas).getPropertyValue(%q).match(/\w\w/g).map(hex => parseInt(hex, 16));
		const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
		copy.drawImage(canvas, 0, 0);
		const {data} = copy.getImageData(0, 0, canvas.width, canvas.height);
		return data.some((_, at) => at %% 4 == 0 && data[at + 3] > 100 && want.every((value, i) => Math.abs(data[at + i] - value) < 8));
	})`, selector+" canvas", "--"+colour)
}

func TestPageShowsAndSteersACluster(t *testing.T) {
	const hostile = `<img src=x onerror="document.title='ran'"></code><b>bold`
	r := begin(t)
	rules := writeRules(t, r, pageRules)
	c := startCluster(t, r, rig.Embedded, rules)
	origin := "http://" + c.Nodes[0].Admin.String() + "/"
	b := openTab(t, origin)

	b.await(shows("main", "Nobody is being refused") + " && " + shows("#total", "3 of 3"))
	b.await(`$("#nodes").rows.length == 3 && ` + shows("#loads", "queue_depth") + " && " + draws("#loads", "normal"))
	b.await("!" + draws("#rules", "refused"))

	// The page's node serves none of these calls.
	b.await(draws("#rules", "allowed")+" && "+draws("#rules", "refused")+" && "+draws("#total", "refused"), func() {
		ask(t, c.Nodes[1], "team", "red", 1)
		ask(t, c.Nodes[2], "user", hostile, 1)
	})

	ask(t, c.Nodes[0], "user", hostile, 1)
	ask(t, c.Nodes[0], "usr", hostile, 1)
	masked := `$("#refused .masked") && $("#unmatched .masked") && !document.body.textContent.includes("onerror")`
	b.await(masked)
	b.press("#reveal")
	b.await(shows("#refused", hostile) + " && " + shows("#unmatched", hostile) + ` && !$("main img") && document.title != "ran"`)
	b.press("#reveal")
	b.await(masked)

	// A refresh leaves focus and selection where they are.
	b.await(`$("#refused button").focus() || getSelection().selectAllChildren($("#refused .masked")) || (window.count = $("#refused b").innerText)`)
	b.await(`$("#refused b").innerText != count`, func() { ask(t, c.Nodes[0], "user", hostile, 1) })
	b.await(`document.activeElement == $("#refused button") && String(getSelection()) == $("#refused .masked").innerText`)

	b.press("#refused button")
	b.press("#confirm [data-is=cancel]")
	b.await(`!$("#confirm").open`)
	if got := ask(t, c.Nodes[1], "user", hostile, 0); got.GetCode() != rlsv3.RateLimitResponse_OVER_LIMIT {
		t.Fatalf("after a cancelled reset: %v", got)
	}
	b.press("#refused button")
	b.press("#confirm [data-is=reset]")
	b.await(shows("#reset-done", "Reset"))
	must(t, awaitBalance(t, c.Nodes, "user", hostile, 2, 2))

	b.do(chromedp.SendKeys(chromedp.CSS("#explain textarea"), "user=ann\nusr=ann"))
	b.press("#explain button")
	b.await(shows("#results li:first-child", "rules.yaml:") + " && " + shows("#results li:last-child", "no limit"))

	b.mu.Lock()
	complaints, requests := slices.Clone(b.complaints), slices.Clone(b.requests)
	b.mu.Unlock()
	if len(complaints) > 0 {
		t.Errorf("the console has %q", complaints)
	}
	if !slices.Contains(requests, origin+"api/v1/status") || slices.ContainsFunc(requests, func(url string) bool { return !strings.HasPrefix(url, origin) }) {
		t.Errorf("want requests to %s alone, got %q", origin, requests)
	}

	b.do(chromedp.SendKeys(chromedp.CSS("#explain textarea"), "\nnonsense"))
	b.press("#explain button")
	b.await(shows("#explain-error", "descriptor 3"))

	must(t, os.WriteFile(rules, []byte("domain: ["), 0o600))
	b.await(shows("#faults", "rule files have errors"))

	// The policy is in force, not just sent.
	b.await(`(() => { try { $("footer").innerHTML = "<b>" } catch (error) { return error instanceof TypeError } })()`)
}

func TestPageAsksForTheTokenAndOutlastsItsNode(t *testing.T) {
	r := begin(t)
	token := rand.Text()
	file, err := r.WriteFile("token", token)
	must(t, err)
	n := startNode(t, r, rig.NodeConfig{Rules: exampleRules, Args: []string{"--admin-token-file", file}})
	// Chromium takes this name for loopback, while the node wants the token for it.
	b := openTab(t, fmt.Sprintf("http://node.localhost:%d/", n.Admin.Port()))

	b.await(shows("#login", "needs the token"))
	b.do(chromedp.SendKeys(chromedp.CSS("#login input"), "wrong\r"))
	b.await(shows("#login", "refused that token"))
	b.do(chromedp.SendKeys(chromedp.CSS("#login input"), token+"\r"))
	b.await(shows("#rules", "remote_address"))
	b.do(chromedp.Reload())
	b.await(shows("#rules", "remote_address") + " && localStorage.length == 0")

	// Headless tabs are never hidden, so this one is told that it is, for longer than a poll's interval.
	b.await(`window.setHidden = value => {
		Object.defineProperty(document, "hidden", {value, configurable: true});
		document.dispatchEvent(new Event("visibilitychange"));
	}`)
	b.await(`setHidden(true) || (window.hiddenAt = performance.now())`)
	b.await(`performance.now() > hiddenAt + 1500`)
	b.await(`performance.getEntriesByType("resource").every(request => request.startTime <= hiddenAt)`)
	b.await(`!setHidden(false)`)

	must(t, n.Kill())
	b.await(shows("#trouble", "does not answer"))
	must(t, n.Start())
	b.await(shows("#link", "live") + ` && !$("#trouble").checkVisibility() && $("#nodes").rows.length == 1`)
}

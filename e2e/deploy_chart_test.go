package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"extauthz/tools/rig"
)

const chartDir = "../deploy/helm/extauthz"

// A helmRelease is the chart's objects, by "Kind/name".
type helmRelease map[string]runtime.Object

// renderChart decodes strictly what the chart gives for a release named extauthz in the namespace limits.
func renderChart(t *testing.T, args ...string) helmRelease {
	t.Helper()
	// The test cache watches only what the test itself opens.
	must(t, os.CopyFS(t.TempDir(), os.DirFS(chartDir)))
	text, err := rig.Helm(t.Context(), append([]string{"template", "extauthz", chartDir, "--namespace=limits"}, args...)...)
	must(t, err)
	scheme := runtime.NewScheme()
	must(t, errors.Join(appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme), policyv1.AddToScheme(scheme)))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	release := helmRelease{}
	for documents := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return release
		}
		must(t, err)
		object, kind, err := decoder.Decode(document, nil, nil)
		must(t, err)
		release[kind.Kind+"/"+object.(metav1.Object).GetName()] = object
	}
}

func (h helmRelease) nodes() appsv1.StatefulSetSpec {
	return h["StatefulSet/extauthz"].(*appsv1.StatefulSet).Spec
}

// deployExample writes the nth YAML example of docs/deploy.md to a file.
func deployExample(t *testing.T, r *rig.Rig, n int) string {
	t.Helper()
	page, err := os.ReadFile("../docs/deploy.md")
	must(t, err)
	path, err := r.WriteFile("values.yaml", regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1)[n][1])
	must(t, err)
	return path
}

func TestChartLintsAndDecodesInEachMode(t *testing.T) {
	r := begin(t)
	const always = "Service/extauthz Service/extauthz-peers StatefulSet/extauthz "
	const guards = "NetworkPolicy/extauthz PodDisruptionBudget/extauthz "
	for _, mode := range []struct{ args, objects string }{
		{"", always + guards + "ConfigMap/extauthz-rules Secret/extauthz"},
		{"--values=" + deployExample(t, r, 0), always + guards + "ConfigMap/extauthz-rules"},
		{"--values=" + deployExample(t, r, 1), always + guards + "ConfigMap/extauthz-rules Secret/extauthz"},
		{"--set=cluster.existingSecret=s,rules.existingConfigMap=r,persistence.enabled=false," +
			"networkPolicy.enabled=false,podDisruptionBudget.enabled=false", always},
		{"--set=cluster.existingSecret=s,image.pullSecrets={p},persistence.storageClass=fast,priorityClassName=high," +
			"nodeSelector.a=b,tolerations[0].operator=Exists,affinity.nodeAffinity=null,podLabels.a=b,podAnnotations.a=b",
			always + guards + "ConfigMap/extauthz-rules"},
	} {
		args := strings.Fields(mode.args)
		_, err := rig.Helm(t.Context(), append([]string{"lint", "--strict", chartDir}, args...)...)
		must(t, err)
		release := renderChart(t, args...)
		want := strings.Fields(mode.objects)
		if len(release) != len(want) || slices.ContainsFunc(want, func(name string) bool { return release[name] == nil }) {
			t.Fatalf("%s: want %v, got %v", mode.args, want, release)
		}
		pod := labels.Set(release.nodes().Template.Labels)
		for name, object := range release {
			var selector map[string]string
			switch o := object.(type) {
			case *corev1.Service:
				selector = o.Spec.Selector
			case *appsv1.StatefulSet:
				selector = o.Spec.Selector.MatchLabels
			case *policyv1.PodDisruptionBudget:
				selector = o.Spec.Selector.MatchLabels
			case *networkingv1.NetworkPolicy:
				selector = o.Spec.PodSelector.MatchLabels
			default:
				continue
			}
			if len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(pod) {
				t.Errorf("%s: %s selects %v, and pods have %v", mode.args, name, selector, pod)
			}
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replica=5":            "replica",
		"drainDelaySeconds=28": "terminationGracePeriodSeconds must be",
		"rules.files.a=b,rules.existingConfigMap=c": "not both",
	} {
		_, err := rig.Helm(t.Context(), "template", chartDir, "--set="+values)
		if _, said, _ := strings.Cut(fmt.Sprint(err), "\n"); !strings.Contains(said, want) {
			t.Errorf("%s: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestChartKeepsTheInstalledSecret(t *testing.T) {
	r := begin(t)
	secretOf := func(h helmRelease) string { return string(h["Secret/extauthz"].(*corev1.Secret).Data["secret"]) }
	installed := renderChart(t)
	if secretOf(renderChart(t)) == secretOf(installed) {
		t.Error("two installations have the same secret")
	}
	stored, err := json.Marshal(installed["Secret/extauthz"])
	must(t, err)
	pages := map[string]string{
		"/version": `{"gitVersion": "v1.37.0", "major": "1", "minor": "37"}`,
		"/api":     `{"kind": "APIVersions", "versions": ["v1"]}`,
		"/api/v1": `{"groupVersion": "v1", "resources": [{"name": "secrets", "kind": "Secret", "namespaced": true},
			{"name": "services", "kind": "Service", "namespaced": true}]}`,
		"/apis":         `{"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]}`,
		"/apis/apps/v1": `{"groupVersion": "apps/v1", "resources": [{"name": "statefulsets", "kind": "StatefulSet", "namespaced": true}]}`,

		"/api/v1/namespaces/limits/secrets/extauthz": string(stored),
	}
	api, err := r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if pages[req.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, pages[req.URL.Path])
	}))
	must(t, err)
	upgraded := renderChart(t, "--is-upgrade", "--dry-run=server", "--kube-apiserver=http://"+api.String(), "--disable-openapi-validation",
		"--set=rules.existingConfigMap=r,networkPolicy.enabled=false,podDisruptionBudget.enabled=false")
	if secretOf(upgraded) != secretOf(installed) {
		t.Error("an upgrade changes the secret")
	}
}

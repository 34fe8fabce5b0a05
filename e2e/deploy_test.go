package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"extauthz/tools/rig"
)

// A container is a process's addresses on loopback, and a directory that stands for its root.
type container struct {
	rig.Node
	peer netip.AddrPort
	root string
}

func newContainer(t *testing.T, r *rig.Rig) *container {
	t.Helper()
	c := &container{}
	var err error
	for _, addr := range []*netip.AddrPort{&c.GRPC, &c.HTTP, &c.Admin, &c.peer} {
		*addr, err = r.Addr()
		must(t, err)
	}
	c.root, err = r.TempDir()
	must(t, err)
	must(t, os.Mkdir(c.path("/bin"), 0o700))
	binary, err := rig.RepoPath("bin/extauthz")
	must(t, err)
	must(t, errors.Join(os.Symlink(binary, c.path("/bin/extauthz")), os.Symlink("extauthz", c.path("/bin/ratelimit"))))
	return c
}

func (c *container) path(inside string) string { return filepath.Join(c.root, inside) }

func (c *container) mount(t *testing.T, dir, inside string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(c.path(inside)), 0o700), os.Symlink(dir, c.path(inside))))
}

// start runs a command with its paths moved under the root, and the given pairs of addresses replaced.
func (c *container) start(t *testing.T, r *rig.Rig, command, env []string, addresses ...string) {
	t.Helper()
	moved := strings.NewReplacer(append(addresses, "=/", "="+c.root+"/")...)
	move := func(texts []string) (all []string) {
		for _, text := range texts {
			all = append(all, moved.Replace(text))
		}
		return all
	}
	var err error
	c.Process, err = r.Start(rig.Command{Path: c.path(command[0]), Args: move(command[1:]), Env: move(env)})
	must(t, err)
}

// dockerfile returns the image's command, its variables and its volume.
func dockerfile(t *testing.T) (command, env []string, volume string) {
	t.Helper()
	text, err := os.ReadFile("../deploy/Dockerfile")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "CMD":
			must(t, json.Unmarshal([]byte(rest), &command))
		case "ENV":
			env = append(env, rest)
		case "VOLUME":
			volume = rest
		}
	}
	return command, env, volume
}

func TestDockerfilesCommandServesAndKeepsCountsOnItsVolume(t *testing.T) {
	r := begin(t)
	command, env, volume := dockerfile(t)
	state := t.TempDir()
	for _, left := range []uint32{7, 4} {
		c := newContainer(t, r)
		c.mount(t, string(mountConfigMap(t, perHour(10))), "/etc/extauthz/rules")
		c.mount(t, state, volume)
		c.start(t, r, command, append(env, "EXTAUTHZ_ADMIN="+c.Admin.String()), "0.0.0.0:8081", c.GRPC.String(), "0.0.0.0:8080", c.HTTP.String())
		must(t, c.AwaitReady(t.Context()))
		ask(t, &c.Node, "user", "ada", 3)
		must(t, balance(t, &c.Node, "user", "ada", left, 10))
		must(t, c.Stop(t.Context()))
	}
}

// volume makes a directory with what Kubernetes would put in one of a pod's volumes.
func (h helmRelease) volume(t *testing.T, r *rig.Rig, name string) string {
	t.Helper()
	dir, err := r.TempDir()
	must(t, err)
	set := h.nodes()
	if slices.ContainsFunc(set.VolumeClaimTemplates, func(c corev1.PersistentVolumeClaim) bool { return c.Name == name }) {
		return dir
	}
	volumes := set.Template.Spec.Volumes
	switch v := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == name })]; {
	case v.ConfigMap != nil:
		for key, text := range h["ConfigMap/"+v.ConfigMap.Name].(*corev1.ConfigMap).Data {
			must(t, os.WriteFile(filepath.Join(dir, key), []byte(text), 0o600))
		}
	case v.Secret != nil:
		for key, data := range h["Secret/"+v.Secret.SecretName].(*corev1.Secret).Data {
			must(t, os.WriteFile(filepath.Join(dir, key), data, 0o600))
		}
	}
	return dir
}

// startPods runs a release's pods, and returns them with the state volume of each.
func (h helmRelease) startPods(t *testing.T, r *rig.Rig) (cluster *rig.Cluster, state []string) {
	t.Helper()
	set := h.nodes()
	spec := set.Template.Spec.Containers[0]
	var pods []*container
	var peers []string
	for i := range *set.Replicas {
		pods = append(pods, newContainer(t, r))
		peers = append(peers, pods[i].peer.String())
	}
	ports := map[string]string{}
	for _, port := range spec.Ports {
		ports[port.Name] = fmt.Sprint(":", port.ContainerPort)
	}
	_, imageEnv, _ := dockerfile(t)
	cluster = &rig.Cluster{}
	for _, pod := range pods {
		for _, mount := range spec.VolumeMounts {
			if mount.SubPath != "" {
				t.Errorf("%s has a subPath, so it never updates", mount.Name)
			}
			dir := h.volume(t, r, mount.Name)
			if pod.mount(t, dir, mount.MountPath); !mount.ReadOnly {
				state = append(state, dir)
			}
		}
		// Only an address that the Services and the pod's own variables lead to is moved.
		var addresses []string
		for _, port := range h["Service/extauthz"].(*corev1.Service).Spec.Ports {
			addr := map[string]netip.AddrPort{"grpc": pod.GRPC, "http": pod.HTTP}[port.Name]
			addresses = append(addresses, "="+ports[port.TargetPort.StrVal], "="+addr.String())
		}
		if headless := h["Service/"+set.ServiceName].(*corev1.Service); len(headless.Spec.Ports) > 0 {
			port := headless.Spec.Ports[0]
			if headless.Spec.ClusterIP != "None" || !headless.Spec.PublishNotReadyAddresses || !strings.HasPrefix(port.Name, "tcp-") ||
				spec.Env[0].ValueFrom.FieldRef.FieldPath != "status.podIP" {
				t.Fatalf("pods with %v cannot mesh through %v", spec.Env, headless)
			}
			target := ports[port.TargetPort.StrVal]
			addresses = append(addresses, headless.Name+".limits.svc.cluster.local"+target, strings.Join(peers, ","),
				"$("+spec.Env[0].Name+")]"+target, fmt.Sprint(pod.peer.Addr(), "]:", pod.peer.Port()))
		}
		pod.start(t, r, slices.Concat(spec.Command, spec.Args), append(imageEnv, "EXTAUTHZ_ADMIN="+pod.Admin.String()), addresses...)
		cluster.Nodes = append(cluster.Nodes, &pod.Node)
	}
	must(t, cluster.AwaitMesh(t.Context()))
	for _, pod := range pods {
		for _, probe := range []*corev1.Probe{spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe} {
			_, err := rig.Get(t.Context(), map[string]netip.AddrPort{"http": pod.HTTP}[probe.HTTPGet.Port.StrVal], probe.HTTPGet.Path)
			must(t, err)
		}
	}
	return cluster, state
}

// sharesOneLimit checks that three nodes allow each address 5 requests between them, through Envoy.
func sharesOneLimit(t *testing.T, r *rig.Rig, c *rig.Cluster) rig.Response {
	t.Helper()
	e := startEnvoy(t, r, c)
	for _, n := range c.Nodes {
		ask(t, n, "remote_address", "192.0.2.1", 1)
	}
	must(t, awaitBalance(t, c.Nodes, "remote_address", "192.0.2.1", 2, 5))
	// Late decisions may admit a few more.
	for range 20 {
		resp, err := send(t.Context(), e.URL(), nil)
		must(t, err)
		if resp.Status == http.StatusTooManyRequests {
			return resp
		}
	}
	t.Fatal("Envoy never answered 429")
	return rig.Response{}
}

const addressRules = "domain: example\ndescriptors:\n  - key: remote_address\n    rate_limit: {unit: hour, requests_per_unit: 5}\n"

func TestChartsPodsFormACluster(t *testing.T) {
	onEachBus(t, func(t *testing.T, bus rig.Bus) {
		r := begin(t)
		asSaved := "\ufeff# café\r\n" + strings.ReplaceAll(addressRules, "\n", "\r\n")
		args := []string{"--set-file=rules.files.api=" + writeRules(t, r, asSaved)}
		if bus == rig.External {
			nats, err := r.NATS(t.Context())
			must(t, err)
			args = append(args, "--set=cluster.nats={"+nats.URL()+"}")
		}
		c, state := renderChart(t, args...).startPods(t, r)
		sharesOneLimit(t, r, c)
		for i := range c.Nodes {
			_, err := os.Stat(filepath.Join(state[i], "counts"))
			must(t, err)
		}
	})
}

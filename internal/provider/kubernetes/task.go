package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	nobody = 65534
	// taskLifetime ends a task whose server never comes back.
	taskLifetime = time.Hour
	// outputBytes is how much of the end of a task's output is kept.
	outputBytes = 4 << 10
)

// taskPrefix starts the name of each task of the provider that was opened at a time.
func taskPrefix(opened time.Time) string { return fmt.Sprintf("task-%x-", opened.UnixNano()) }

// RunTask implements provider.Tasks.
func (p *Provider) RunTask(ctx context.Context, task provider.Task) (provider.Exit, error) {
	object, secret, err := p.taskPod(task)
	if err != nil {
		return provider.Exit{}, err
	}
	if err := p.pods.checkCurrent(ctx); err != nil {
		return provider.Exit{}, err
	}
	policy := p.meta(objectName("muster-tasks", p.options.Installation), labels.Set{labelTask: "true"})
	if err := p.ensurePolicy(ctx, policy, false); err != nil {
		return provider.Exit{}, err
	}

	// Only the wait ends with ctx. A Pod that is being made then must still be removed.
	uncancelled := context.WithoutCancel(ctx)
	id := object.Name
	var exit provider.Exit
	known, err := p.createTask(uncancelled, object, secret)
	if err == nil {
		exit, err = p.awaitTaskExit(ctx, known, task.Placed)
	}
	removalErr := p.removeTask(uncancelled, id)
	if known == nil {
		return exit, err // the removal could only repeat the cause
	}
	return exit, errors.Join(err, removalErr)
}

func (p *Provider) createTask(ctx context.Context, object *corev1.Pod, secret *corev1.Secret) (*pod, error) {
	if err := p.finishPod(ctx, object); err != nil {
		return nil, err
	}
	if err := p.setOwner(ctx, object); err != nil {
		return nil, err
	}
	if err := p.createOwnSecret(ctx, object.Name, secret); err != nil {
		return nil, err
	}
	return p.createPod(ctx, object)
}

// awaitTaskExit returns how a task ended. One that still runs when ctx ends counts as killed, as it is about to be.
func (p *Provider) awaitTaskExit(ctx context.Context, known *pod, placed func()) (provider.Exit, error) {
	var state provider.Instance
	// refresh reports whether the task is over. If its Pod has been deleted, known stays as it was last seen.
	refresh := func() (over bool) {
		current := p.pods.get(known.id)
		known = cmp.Or(current, known)
		state = p.instanceOf(known)
		return current == nil || !state.Live()
	}
	interrupted := p.awaitTask(ctx, func() bool { return refresh() || known.started })
	if interrupted == nil && placed != nil {
		placed()
	}
	interrupted = p.awaitTask(ctx, refresh)
	if state.Failure != nil {
		return provider.Exit{}, fmt.Errorf("start a task: %w", state.Failure)
	}

	exit := provider.Exit{Code: killed}
	if state.Exit != nil {
		exit = *state.Exit
	}
	log, err := p.taskLog(context.WithoutCancel(ctx), known)
	switch {
	case err == nil && len(log) > 0:
		exit.Output = string(log[max(0, len(log)-outputBytes):])
	case interrupted != nil && !state.Address.IsValid():
		exit.Output = joinReason("its Pod had not started yet", known.pendingReason)
	}
	return exit, nil
}

func (p *Provider) taskLog(ctx context.Context, known *pod) ([]byte, error) {
	return p.client.at(p.client.rest.Get(), pods).Name(known.Name).SubResource("log").
		Param("container", containerName).Param("tailLines", "200").Param("limitBytes", "4194304").
		SetHeader("Accept", "*/*").Timeout(callTimeout).DoRaw(ctx)
}

// removeTask returns once a task's Pod and Secret are gone. It tries even while the cache is out of date.
func (p *Provider) removeTask(ctx context.Context, id string) error {
	var err error
	interrupted := p.awaitTask(ctx, func() bool {
		err = p.terminate(ctx, id)
		return err != nil
	})
	if errors.Is(err, provider.ErrNotFound) {
		return nil
	}
	return cmp.Or(err, interrupted)
}

// awaitTask calls done until it reports true: at once, after each change to a task's Pod,
// and each second, as the steps of a termination also go by the clock.
func (p *Provider) awaitTask(ctx context.Context, done func() bool) error {
	for {
		p.mu.Lock()
		changed := p.taskChanged
		p.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		case <-p.closed:
			return errors.New("the server is stopping")
		}
	}
}

// taskPod meets the restricted Pod Security Standard. The environment has keys, so it is in the Secret with the files.
func (p *Provider) taskPod(task provider.Task) (*corev1.Pod, *corev1.Secret, error) {
	if task.MemoryMiB <= 0 {
		return nil, nil, errors.New("a task needs a limit on its memory")
	}
	object, secret, err := p.basePod(taskPrefix(p.opened)+ids.Hex(8), task.Image, task.Command, labels.Set{labelTask: "true"})
	if err != nil {
		return nil, nil, err
	}
	object.Spec.Hostname = "task"
	object.Spec.ActiveDeadlineSeconds = new(seconds(taskLifetime))
	object.Spec.TerminationGracePeriodSeconds = new(seconds(terminationGrace))
	withoutDNS(object)
	addMemoryVolume(object, "tmp", "/tmp")

	files := &corev1.SecretVolumeSource{SecretName: object.Name}
	for i, name := range slices.Sorted(maps.Keys(task.Files)) {
		key := fmt.Sprint("file-", i)
		secret.Data[key] = task.Files[name]
		files.Items = append(files.Items, corev1.KeyToPath{Key: key, Path: name})
	}
	source := corev1.VolumeSource{Secret: files}
	if len(files.Items) == 0 { // it would have every key
		source = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	}
	addVolume(object, secretVolume, source, corev1.VolumeMount{MountPath: provider.TaskDir, ReadOnly: true})

	container := &object.Spec.Containers[0]
	for i, variable := range task.Env {
		name, value, _ := strings.Cut(variable, "=")
		from := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: object.Name}, Key: fmt.Sprint("env-", i)}
		secret.Data[from.Key] = []byte(value)
		container.Env = append(container.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from}})
	}
	container.WorkingDir = provider.TaskDir
	memory := provider.Resources{MemoryMiB: task.MemoryMiB + relayMiB}
	container.Resources = corev1.ResourceRequirements{
		Limits:   quantities(memory, 100),
		Requests: quantities(memory, p.options.Settings.RequestPercent),
	}
	// A quota on CPUs refuses a Pod that names none.
	container.Resources.Requests[corev1.ResourceCPU] = quantities(defaultRequests, 1)[corev1.ResourceCPU]
	security := container.SecurityContext
	security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = new(int64(nobody)), new(int64(nobody)), new(true)
	security.AllowPrivilegeEscalation, security.ReadOnlyRootFilesystem = new(false), new(true)
	security.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	return object, secret, nil
}

// removeOldTasks removes those that an earlier server started.
func (p *Provider) removeOldTasks(ctx context.Context) {
	for _, known := range p.pods.all() {
		if known.isTask && !strings.HasPrefix(known.id, taskPrefix(p.opened)) {
			_ = p.terminate(ctx, known.id) // the next round tries again
		}
	}
}

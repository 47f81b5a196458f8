package kubernetes

import (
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
	// taskLifetime, in seconds, ends a task whose server never comes back.
	taskLifetime = 3600
	// outputBytes is how much of the end of a task's output is kept.
	outputBytes = 4 << 10
)

// taskPrefix starts the name of each task of the provider that was opened at a time.
func taskPrefix(opened time.Time) string { return fmt.Sprintf("task-%x-", opened.UnixNano()) }

// RunTask implements provider.Provider.
func (p *Provider) RunTask(ctx context.Context, task provider.Task) (exit provider.Exit, err error) {
	object, secret, err := p.taskPod(task)
	if err != nil {
		return exit, err
	}
	if err := p.fresh(ctx); err != nil {
		return exit, err
	}
	if err := p.ensurePolicy(ctx, p.meta(objectName("muster-tasks", p.options.Installation), labels.Set{labelTask: "true"}), false); err != nil {
		return exit, err
	}
	// A Pod that is being made when the context ends must still be removed.
	lasting := context.WithoutCancel(ctx)
	known, err := p.createPod(lasting, object, func() error { return p.createSecret(lasting, secret) })
	if err != nil {
		return exit, err
	}
	defer func() { err = errors.Join(err, p.remove(lasting, known)) }()

	if p.await(ctx, known, func() bool { return known.gone || !known.pending() || known.stuck != nil }) == nil && task.Placed != nil {
		task.Placed()
	}
	var state provider.Instance
	var hindrance string
	cut := p.await(ctx, known, func() bool {
		state, hindrance = known.instance(), known.hindrance
		return known.gone || !state.Live()
	})
	if state.Failure != nil {
		return exit, fmt.Errorf("start a task: %w", state.Failure)
	}
	if exit.Code = killed; state.Exit != nil {
		exit = *state.Exit
	}
	log, logErr := p.client.at(p.client.rest.Get(), pods).Name(known.name).SubResource("log").
		Param("container", containerName).Param("tailLines", "200").Param("limitBytes", "4194304").
		SetHeader("Accept", "*/*").Timeout(callTimeout).DoRaw(lasting)
	switch {
	case logErr == nil && len(log) > 0:
		exit.Output = string(log[max(0, len(log)-outputBytes):])
	case cut != nil && !state.Address.IsValid():
		exit.Output = words("its Pod had not started yet", hindrance)
	}
	return exit, nil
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
	object.Spec.Hostname, object.Spec.ActiveDeadlineSeconds = "task", new(int64(taskLifetime))
	object.Spec.TerminationGracePeriodSeconds = new(int64(dismissalGrace))
	withoutDNS(object)
	addMemoryVolume(object, "tmp", "/tmp")

	files := &corev1.SecretVolumeSource{SecretName: object.Name}
	for i, name := range slices.Sorted(maps.Keys(task.Files)) {
		key := fmt.Sprint("file-", i)
		secret.Data[key], files.Items = task.Files[name], append(files.Items, corev1.KeyToPath{Key: key, Path: name})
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
	container.Resources = corev1.ResourceRequirements{Limits: quantities(memory, 100), Requests: quantities(memory, p.options.Settings.RequestPercent)}
	container.Resources.Requests[corev1.ResourceCPU] = quantities(ownNeeds, 1)[corev1.ResourceCPU] // a quota on CPUs refuses a Pod that names none
	security := container.SecurityContext
	security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = new(int64(nobody)), new(int64(nobody)), new(true)
	security.AllowPrivilegeEscalation, security.ReadOnlyRootFilesystem = new(false), new(true)
	security.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	return object, secret, nil
}

// removeOldTasks removes those that an earlier server started.
func (p *Provider) removeOldTasks(ctx context.Context) {
	var old []string
	p.mu.Lock()
	for name, known := range p.pods {
		if known.task && !known.dismissed && !strings.HasPrefix(name, taskPrefix(p.opened)) {
			old = append(old, name)
		}
	}
	p.mu.Unlock()
	for _, name := range old {
		if err := p.client.delete(ctx, secrets, name, 0); err == nil { // the Pod stays as a reminder until then
			_ = p.client.delete(ctx, pods, name, dismissalGrace) // the next round tries again
		}
	}
}

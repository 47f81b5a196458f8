package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// JobRef names a line of the queue in a command, and nothing else: 12, 12_3 or 12_[4-9].
//
// A job's number will not do. The last task of an array has the array's own, which
// commands take for the whole array (job_str_signal and update_job_str, in 24.11).
// A heterogeneous job is named by its first component, as it starts and ends as one.
type JobRef string

// refOf turns a label of squeue's into a JobRef.
func refOf(label string) (JobRef, error) {
	if leader, _, found := strings.Cut(label, "+"); found {
		return JobRef(leader), nil
	}
	if !strings.Contains(label, "[") {
		return JobRef(label), nil
	}
	array, tasks, err := ArrayTasks(label)
	return TasksRef(array, tasks), err
}

func taskRef(array, task int) JobRef { return JobRef(fmt.Sprintf("%d_%d", array, task)) }

// maxArrayTasks is Slurm's own limit on MaxArraySize.
const maxArrayTasks = 4_000_001

// ArrayTasks reads a label such as 12_3, 12_[4-9,11] or 12_[0-90:10%2].
func ArrayTasks(label string) (array int, tasks []int, err error) {
	bad := fmt.Errorf("%.60q does not name tasks of an array, as 12_3 and 12_[4-9] do", label)
	number, list, _ := strings.Cut(label, "_")
	if array, err = strconv.Atoi(number); err != nil {
		return 0, nil, bad
	}
	list, _, _ = strings.Cut(strings.Trim(list, "[]"), "%") // the throttle names no task
	for span := range strings.SplitSeq(list, ",") {
		first, last, step := 0, -1, 1
		switch read, _ := fmt.Sscanf(span, "%d-%d:%d", &first, &last, &step); read {
		case 0:
			return 0, nil, bad
		case 1:
			last = first
		}
		if first < 0 || last < first || step < 1 || last >= maxArrayTasks || len(tasks) >= maxArrayTasks {
			return 0, nil, bad
		}
		for task := first; task <= last; task += min(step, maxArrayTasks) {
			tasks = append(tasks, task)
		}
	}
	return array, tasks, nil
}

// TasksRef names some tasks of an array, in a form that both scancel and scontrol read.
func TasksRef(array int, tasks []int) JobRef {
	tasks = slices.Sorted(slices.Values(tasks))
	if len(tasks) == 1 {
		return taskRef(array, tasks[0])
	}
	var spans []string
	for start := 0; start < len(tasks); {
		end := start
		for end+1 < len(tasks) && tasks[end+1] <= tasks[end]+1 {
			end++
		}
		span := strconv.Itoa(tasks[start])
		if tasks[end] > tasks[start] {
			span += "-" + strconv.Itoa(tasks[end])
		}
		spans, start = append(spans, span), end+1
	}
	return JobRef(fmt.Sprintf("%d_[%s]", array, strings.Join(spans, ",")))
}

// RefsOf returns the name of each job.
func RefsOf(jobs []Job) []JobRef {
	refs := make([]JobRef, len(jobs))
	for i, job := range jobs {
		refs[i] = job.Ref
	}
	return refs
}

// refTexts names each job once, though several components of one may have been listed.
func refTexts(refs []JobRef) []string {
	texts := make([]string, len(refs))
	for i, ref := range refs {
		texts[i] = string(ref)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func joinRefs(refs []JobRef) string { return strings.Join(refTexts(refs), ",") }

// ComponentRef is Ref, but names only the line's own component of a heterogeneous job.
func (j Job) ComponentRef() JobRef {
	if strings.Contains(j.Label, "+") {
		return JobRef(j.Label)
	}
	return j.Ref
}

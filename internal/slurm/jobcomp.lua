-- Written by Muster. slurmctld calls this as each run of a job ends, and it adds
-- a line of JSON to a spool, which the controller's agent reads and trims.
local dir, segment_bytes = "@DIR@", tonumber("@SEGMENT_BYTES@")

local numbers = {
	"job_id", "restart_cnt", "job_state", "resizing", "user_id", "group_id", "time_limit", "submit_time", "start_time", "end_time",
	"total_cpus", "array_job_id", "array_task_id", "het_job_id", "het_job_offset", "exit_code", "derived_ec", "min_mem_per_node", "min_mem_per_cpu",
}
local texts = { "name", "partition", "work_dir", "resv_name", "tres_fmt_req_str", "account", "qos", "wckey", "tres_fmt_alloc_str", "gres_used" }
local max_text_bytes = 1024

local function quote(text)
	return '"' .. text:gsub('[%c"\\]', function(c) return string.format("\\u%04x", c:byte()) end) .. '"'
end

local function read(path)
	local file = io.open(path)
	local content = file and file:read("*a")
	if file then file:close() end
	return content or ""
end

local function write(path, mode, content)
	local file = assert(io.open(path, mode))
	local written, write_error = file:write(content)
	local size = file:seek("end")
	assert(file:close())
	assert(written and size, write_error)
	return size
end

local function name_in(path, id)
	return ("\n" .. read(path)):match("\n([^:\n]*):[^:\n]*:" .. string.format("%.0f", id) .. ":") or ""
end

-- Lua cannot list a folder, so the last number is kept in a file.
local function begin_segment()
	local number = string.format("%.0f", math.max(os.time(), (tonumber(read(dir .. "/last")) or 0) + 1))
	write(dir .. "/last.new", "w", number)
	assert(os.rename(dir .. "/last.new", dir .. "/last"))
	return dir .. "/" .. number .. ".jsonl"
end

local segment

local function record(job)
	local members = {
		'"logged_time":' .. string.format("%.0f", os.time()),
		'"nodes":' .. quote(job.nodes or ""),
		'"user_name":' .. quote(name_in("/etc/passwd", job.user_id)),
		'"group_name":' .. quote(name_in("/etc/group", job.group_id)),
	}
	for _, key in ipairs(numbers) do
		members[#members + 1] = string.format('"%s":%.0f', key, job[key] or 0)
	end
	for _, key in ipairs(texts) do
		members[#members + 1] = string.format('"%s":%s', key, quote((job[key] or ""):sub(1, max_text_bytes)))
	end
	segment = segment or begin_segment()
	-- The first line end closes what a full disk left of an earlier record.
	if write(segment, "a", "\n{" .. table.concat(members, ",") .. "}\n") >= segment_bytes then
		segment = nil
	end
end

function slurm_jobcomp_log_record(job)
	local recorded, cause = pcall(record, job)
	if not recorded then
		slurm.log_error("cannot record the end of job %.0f: %s", job.job_id, tostring(cause))
	end
	return slurm.SUCCESS
end

return slurm.SUCCESS

# ActiveRecord under load, with a search_path for each request. harness/frameworks.py has the protocol.
require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql")

class Tenant < ActiveRecord::Base
  self.table_name = "tenant"
end

Thread.abort_on_exception = true
$stdout.sync = true
keys = Integer(ENV["KEYS"])
done = Array.new(Integer(ENV["THREADS"]), 0)
done.each_index do |thread|
  Thread.new do
    loop do
      key = rand(1..keys)
      Tenant.connection.schema_search_path = "tenant_#{key}"
      raise "wrong answer" unless Tenant.find_by(id: key)
      done[thread] += 1
    end
  end
end
$stdin.each_line { puts done.sum }
exit!(0)
